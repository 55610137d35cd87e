#include "client/gpuctl/formats/text/table.h"

#include "client/gpuctl/formats/text/cells.h"

#include <stdio.h>

void table_release(struct table *table)
{
    free(table->columns);
    free(table->wanted);
}

size_t table_line(const struct table *table, const char *at)
{
    return count_line_ends(table->text.data, at) + 1;
}

bool table_comment_fits(const struct table *table, const struct records *records)
{
    bool has_number = false;
    if (records->count != table->width)
        return false;
    for (size_t i = 0; i < table->width; i++) {
        enum cell_kind kind = table->columns[i].numeric ? cell_kind(records->cells[i]) : CELL_MISSING;
        if (kind == CELL_OTHER)
            return false;
        has_number |= kind == CELL_NUMBER;
    }
    return has_number;
}

const char *column_label(char out[COLUMN_LABEL_SIZE], const struct table *table, size_t column)
{
    char name[QUOTED_SIZE];
    bool is_named = table->columns[column].name.size > 0;
    snprintf(out, COLUMN_LABEL_SIZE, "%zu%s%s", column + 1, is_named ? " " : "",
             is_named ? quoted(name, table->columns[column].name) : "");
    return out;
}
