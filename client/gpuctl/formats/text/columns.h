/* Which columns to read. */
#pragma once

#include "client/gpuctl/formats/text/table.h"

/* One of the things between --column's commas: a name, a position, a range or "all". */
struct request_item {
    struct text text;
    size_t matches, column; /* the columns so named, and the last of them */
    bool is_exact;          /* which hides those that differ in case */
};

struct column_request {
    struct request_item *items; /* in order, and then the whole option, which may be one name */
    size_t count;               /* without that last; 0 without --column */
    struct request_item **by_name;
};

/* `option` may be NULL. Call request_release whatever it returns. */
int request_parse(struct column_request *request, const char *option, struct error *err);
void request_release(struct column_request *request);

/* Whether the request gives the name of one of these cells, as opposed to a position. In a row of good
 * numbers, a cell such as "all" or "2-5" is no evidence of that. */
bool request_names(const struct column_request *request, const struct records *records, bool is_good_row);

/* Fills `wanted` from the request. Without one, takes the one numeric column, or a table of nothing else. */
int table_choose_columns(struct table *table, struct column_request *request, struct notes *notes,
                         struct error *err);
