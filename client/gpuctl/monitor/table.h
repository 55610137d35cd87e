/* Text in aligned columns. Every cell is escaped, so clients' names and labels may go in as they are. */
#pragma once

#include <stdio.h>

enum { TABLE_MAX_COLUMNS = 16 };

struct column {
    const char *title;
    enum { ALIGN_LEFT, ALIGN_RIGHT } align;
};

struct table {
    const struct column *columns; /* ends with one without a title */
    size_t column_count;
    int widths[TABLE_MAX_COLUMNS];
    char **cells;
    size_t cell_count, capacity;
};

void table_begin(struct table *table, const struct column *columns);
/* Adds the next cell, row by row. */
void table_add(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Prints the table and frees it. */
void table_end(struct table *table, FILE *out);

/* How many of the `size` bytes of UTF-8 fit in `*columns` of a terminal, which it lowers to those used. */
size_t text_fit(const char *text, size_t size, int *columns);
