/* Splits text into records, and records into cells. A record is a line, unless quotes hold a line end. */
#pragma once

#include "client/gpuctl/formats/codec.h"

/* Delimiters that are not themselves. */
enum { BLANKS = ' ', NO_DELIMITER = '\n' };

enum record_kind { RECORD_CELLS, RECORD_BLANK, RECORD_COMMENT };

/* Starts zeroed but for the first four fields. Free `cells` at the end. */
struct records {
    const char *next, *end;
    char delimiter;
    bool hash_starts_label; /* #12 is a cell between blanks too, as no other line has a number */
    /* The record that was read last. A comment's cells are those after its sign. */
    const char *start;
    enum record_kind kind;
    struct text *cells; /* without their quotes and surrounding spaces */
    size_t count, capacity;
    bool unclosed_quote, out_of_memory;
};

/* False at the end, or if memory ran out. */
bool records_next(struct records *records);

/* The same, passing over blank lines and comments. */
bool records_next_cells(struct records *records);

static inline bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

/* `at` is at a line end, or the end of the text. */
static inline const char *skip_line_end(const char *at, const char *end)
{
    return at == end ? at : at + 1 + (*at == '\r' && at + 1 < end && at[1] == '\n');
}

/* LF, CRLF and CR count as one each. */
size_t count_line_ends(const char *at, const char *end);
