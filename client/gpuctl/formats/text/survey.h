/* Works out a table's layout from its first rows. */
#pragma once

#include "client/gpuctl/formats/text/cells.h"
#include "client/gpuctl/formats/text/columns.h"

struct survey {
    struct table *table;
    struct records records;
    const char *start; /* after any sep= line */
    size_t row_limit;
    struct column_request request;
    enum header_choice header;
    struct notes *notes;
    struct error *err;
    bool commas_in_doubt; /* blanks would make a table too, with the commas inside its numbers */
};

static inline struct records *survey_rewind(struct survey *survey, const char *at)
{
    survey->records.next = at;
    survey->records.delimiter = survey->table->delimiter;
    survey->records.hash_starts_label = survey->table->hash_starts_label;
    return &survey->records;
}

/* Finds the delimiter, the header and the numeric columns, and picks those to read. Call table_release
 * whatever it returns. */
int table_survey(struct table *table, struct text text, const struct read_options *options,
                 struct notes *notes, struct error *err);

/* Sets the table's first row and its columns' names, once the numeric columns are known. */
int survey_header(struct survey *survey);

enum header_likeness { LIKE_A_ROW, MAY_BE_A_HEADER, LIKE_A_HEADER };

/* Judges a first row of numbers by itself and the row below. */
enum header_likeness survey_first_row(struct survey *survey, const char *row);
