/* The state of table_survey. */
#pragma once

#include "client/gpuctl/formats/text/cells.h"
#include "client/gpuctl/formats/text/table.h"

struct survey {
    struct table *table;
    struct records records;
    const char *start; /* after any sep= line */
    size_t row_limit;
    const char *column_option;
    struct notes *notes;
    struct error *err;
    bool commas_in_doubt; /* blanks would make a table too, with the commas inside its numbers */
};

static inline struct records *survey_rewind(struct survey *survey, const char *at)
{
    survey->records.next = at;
    survey->records.delimiter = survey->table->delimiter;
    return &survey->records;
}

/* Sets the table's first row and its columns' names, once the numeric columns are known. */
int survey_header(struct survey *survey);
