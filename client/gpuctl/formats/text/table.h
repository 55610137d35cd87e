/* Where the numbers lie in a text file. */
#pragma once

#include "client/gpuctl/formats/text/records.h"

struct column {
    struct text name;       /* empty without a header */
    size_t numbers, others; /* cells in the surveyed rows; missing ones are neither */
    size_t with_digits;     /* of the others: dates, say */
    bool numeric;
};

struct table {
    struct text text; /* the whole file, for line numbers */
    const char *first_row, *end;
    char delimiter;
    char mark; /* the decimal mark that the surveyed rows prove, or 0 */
    bool has_header, is_one_row;
    struct column *columns;
    size_t width;
    size_t least_width; /* a row may lack the cells after the last numeric one */
    size_t *wanted;     /* the columns to read, in the order asked for */
    size_t wanted_count;
};

/* Surveys the first rows for the delimiter, the header and the numeric columns, and picks those to read. Call
 * table_release whatever it returns. */
int table_survey(struct table *table, struct text text, const char *column_option, struct notes *notes,
                 struct error *err);
void table_release(struct table *table);

/* Fills `wanted` from --column, or without it takes the one numeric column. */
int table_choose_columns(struct table *table, const char *column_option, struct error *err);

/* Whether --column gives the name of one of these cells, as opposed to a position. */
bool column_option_names(const char *column_option, const struct records *records);

/* From 1. */
size_t table_line(const struct table *table, const char *at);

enum { COLUMN_LABEL_SIZE = QUOTED_SIZE + 24 };

/* Writes "2 'Price'", or just the number. */
const char *column_label(char out[COLUMN_LABEL_SIZE], const struct table *table, size_t column);

/* Reads the wanted columns of every row. */
int table_read(const struct table *table, struct reading *reading);
