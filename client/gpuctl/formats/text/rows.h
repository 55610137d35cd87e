/* Reads the wanted cells of a stretch of rows, on the assumption of one dtype and one decimal mark. */
#pragma once

#include "client/gpuctl/formats/text/table.h"

enum row_fault {
    ROW_GOOD,
    ROW_NEEDS_U64, /* a cell does not fit the dtype */
    ROW_NEEDS_F64,
    ROW_BAD_CELL,
    ROW_BAD_WIDTH,
    ROW_UNCLOSED_QUOTE,
    ROW_NO_MEMORY,
};

struct findings {
    size_t rows;
    const char *reached; /* after the last row that was read */
    bool mark_is_certain;
    struct text ambiguous; /* the first cell that the other mark would read differently */
    struct text rounded;   /* the first integer that f64 cannot hold */
    /* The first lines that start with # and look like rows. */
    const char *hashed_row, *hashed_comment;
    enum row_fault fault; /* which stops the reading */
    struct text bad_cell;
    size_t bad_column, bad_width;
};

struct stretch {
    const struct table *table;
    const char *start, *stop; /* the rows that start here and before `stop` */
    size_t most_rows;
    enum dtype dtype; /* i64, u64 or f64 */
    char mark;
    uint64_t *out;
    struct findings found;
};

void stretch_read(struct stretch *stretch);
