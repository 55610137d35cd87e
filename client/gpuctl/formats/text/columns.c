/* Which columns to read. */
#include "client/gpuctl/formats/text/cells.h"
#include "client/gpuctl/formats/text/decimal.h"
#include "client/gpuctl/formats/text/encoding.h"
#include "client/gpuctl/formats/text/table.h"

#include <stdio.h>

enum { COLUMN_LIST_SIZE = 260 };

const char *column_label(char out[COLUMN_LABEL_SIZE], const struct table *table, size_t column)
{
    char name[QUOTED_SIZE];
    bool is_named = table->columns[column].name.size > 0;
    snprintf(out, COLUMN_LABEL_SIZE, "%zu%s%s", column + 1, is_named ? " " : "",
             is_named ? quoted(name, table->columns[column].name) : "");
    return out;
}

static const char *list_columns(char out[COLUMN_LIST_SIZE], const struct table *table, bool numeric_only)
{
    size_t used = 0;
    out[0] = '\0';
    for (size_t i = 0; i < table->width; i++) {
        char label[COLUMN_LABEL_SIZE];
        if (numeric_only && !table->columns[i].numeric)
            continue;
        bool fits = used + strlen(column_label(label, table, i)) + sizeof ", , ..." <= COLUMN_LIST_SIZE;
        used += sprintf(out + used, "%s%s", used ? ", " : "", fits ? label : "...");
        if (!fits)
            break;
    }
    return out;
}

/* Takes the next item of a list with commas. `*rest` becomes NULL after the last. */
static struct text next_item(const char **rest)
{
    const char *start = *rest, *stop = strchrnul(start, ',');
    *rest = *stop ? stop + 1 : NULL;
    return text_trim((struct text){start, stop - start});
}

/* The position from 1, or 0 if the item is not one within `width`. */
static size_t position_of(struct text item, size_t width)
{
    uint64_t position = 0;
    const char *end = item.data + item.size;
    return item.size < 19 && scan_digits(item.data, end, &position) == end && position <= width ? position
                                                                                                : 0;
}

bool column_option_names(const char *column_option, const struct records *records)
{
    for (size_t i = 0; column_option && i < records->count; i++) {
        struct text cell = records->cells[i];
        if (cell.size == 0 || position_of(cell, records->count))
            continue;
        /* A bare number is a name only if it could be a year; else it is a position out of range. */
        if (position_of(cell, SIZE_MAX) && cell.size != 4)
            continue;
        if (names_match(cell, text_of(column_option)))
            return true;
        for (const char *rest = column_option; rest;)
            if (names_match(cell, next_item(&rest)))
                return true;
    }
    return false;
}

/* The number of columns so named. An exact match hides those that differ in case. */
static size_t find_name(const struct table *table, struct text name, size_t *column)
{
    size_t matches = 0;
    for (int exact = 1; exact >= 0 && matches == 0 && name.size > 0; exact--) {
        for (size_t i = 0; i < table->width; i++) {
            struct text own = table->columns[i].name;
            if (exact ? own.size == name.size && memcmp(own.data, name.data, name.size) == 0
                      : names_match(own, name)) {
                *column = i;
                matches++;
            }
        }
    }
    return matches;
}

static int find_column(const struct table *table, struct text item, size_t *column, struct error *err)
{
    char shown[QUOTED_SIZE], list[COLUMN_LIST_SIZE];
    size_t position = position_of(item, table->width);
    *column = position - 1;
    size_t matches = position ? 1 : find_name(table, item, column);
    if (matches > 1)
        return error_set(err, ERR_BAD_REQUEST, "%zu columns are named %s; give --column a number: %s",
                         matches, quoted(shown, item), list_columns(list, table, false));
    if (matches == 0 && table->has_header)
        return error_set(err, ERR_BAD_REQUEST, "there is no column %s; the columns are %s",
                         quoted(shown, item), list_columns(list, table, false));
    if (matches == 0)
        return error_set(err, ERR_BAD_REQUEST,
                         "there is no column %s, nor a header with a cell for each of the rows' %zu; give "
                         "--column a number from 1 to %zu",
                         quoted(shown, item), table->width, table->width);
    return 0;
}

static int choose_numeric(struct table *table, struct error *err)
{
    for (size_t i = 0; i < table->width; i++)
        if (table->columns[i].numeric)
            table->wanted[table->wanted_count++] = i;
    /* One bare row of numbers is a list. */
    if (table->wanted_count == 1 || (table->is_one_row && !table->has_header))
        return 0;
    char list[COLUMN_LIST_SIZE];
    bool may_be_marks = table->delimiter == ',' && !table->has_header && table->wanted_count == 2;
    return error_set(err, ERR_BAD_REQUEST,
                     "%zu columns are numeric (%s); choose with --column NAME or N, or several with commas%s",
                     table->wanted_count, list_columns(list, table, true),
                     may_be_marks ? ". If the commas are inside numbers, quote those, or separate cells with "
                                    "; and start the file with the line sep=;"
                                  : "");
}

int table_choose_columns(struct table *table, const char *column_option, struct error *err)
{
    size_t most = column_option ? strlen(column_option) + 1 : table->width;
    if (!(table->wanted = malloc(most * sizeof *table->wanted)))
        return out_of_memory(err);
    if (!column_option)
        return choose_numeric(table, err);

    table->is_one_row = false;
    int code = 0;
    if (strchr(column_option, ',') && find_name(table, text_of(column_option), table->wanted) == 1)
        table->wanted_count = 1; /* a name with a comma in it */
    else
        for (const char *rest = column_option; rest && code == 0;)
            code = find_column(table, next_item(&rest), &table->wanted[table->wanted_count++], err);
    for (size_t i = 0; i < table->wanted_count && code == 0; i++)
        if (table->wanted[i] >= table->least_width)
            table->least_width = table->wanted[i] + 1;
    return code;
}
