#include "client/gpuctl/formats/text/columns.h"

#include "client/gpuctl/formats/text/cells.h"
#include "client/gpuctl/formats/text/decimal.h"
#include "client/gpuctl/formats/text/encoding.h"

#include <stdio.h>

enum { COLUMN_LIST_SIZE = 260 };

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

static int compare_items(const void *left, const void *right)
{
    const struct request_item *const *a = left, *const *b = right;
    return compare_names((*a)->text, (*b)->text, AS_TYPED);
}

int request_parse(struct column_request *request, const char *option, struct error *err)
{
    *request = (struct column_request){0};
    if (!option)
        return 0;
    size_t count = 1;
    for (const char *at = option; *at; at++)
        count += *at == ',';
    request->items = calloc(count + 1, sizeof *request->items);
    request->by_name = calloc(count + 1, sizeof(struct request_item *));
    if (!request->items || !request->by_name)
        return out_of_memory(err);
    request->count = count;
    const char *start = option;
    for (size_t i = 0; i < count; i++) {
        const char *stop = strchrnul(start, ',');
        request->items[i].text = text_trim((struct text){start, stop - start});
        start = stop + 1;
    }
    request->items[count].text = text_of(option);
    for (size_t i = 0; i <= count; i++)
        request->by_name[i] = &request->items[i];
    qsort(request->by_name, count + 1, sizeof(struct request_item *), compare_items);
    return 0;
}

void request_release(struct column_request *request)
{
    free(request->items);
    free(request->by_name);
}

/* The first item that is the cell's name, or NULL. Those that are the same but for case follow it in
 * `by_name`. */
static struct request_item **find_items(const struct column_request *request, struct text cell,
                                        enum name_form form)
{
    size_t low = 0, high = request->count + 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_names(cell, request->by_name[middle]->text, form) > 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool found =
        cell.size > 0 && low <= request->count && compare_names(cell, request->by_name[low]->text, form) == 0;
    return found ? &request->by_name[low] : NULL;
}

/* The position from 1, or 0 if the item is not one within `width`. */
static size_t position_of(struct text item, size_t width)
{
    uint64_t position = 0;
    const char *end = item.data + item.size;
    return item.size < 19 && scan_digits(item.data, end, &position) == end && position <= width ? position
                                                                                                : 0;
}

/* Reads "2-5", or "2-" for the rest, as positions from 1. */
static bool range_of(struct text item, size_t width, size_t *first, size_t *last)
{
    const char *dash = memchr(item.data, '-', item.size), *end = item.data + item.size;
    if (!dash)
        return false;
    *first = position_of(text_trim((struct text){item.data, dash - item.data}), SIZE_MAX);
    *last =
        dash + 1 == end ? width : position_of(text_trim((struct text){dash + 1, end - dash - 1}), SIZE_MAX);
    return *first > 0 && *last > 0;
}

static bool is_all(struct text item)
{
    return compare_names(item, text_of("all"), AS_TYPED) == 0;
}

bool request_names(const struct column_request *request, const struct records *records, bool is_good_row)
{
    for (size_t i = 0, first, last; request->count > 0 && i < records->count; i++) {
        struct text cell = records->cells[i];
        /* A bare number is a name only if it could be a year; else it is a position out of range. */
        if (position_of(cell, records->count) || (position_of(cell, SIZE_MAX) && cell.size != 4))
            continue;
        if (is_good_row && (is_all(cell) || (range_of(cell, 1, &first, &last) && last <= records->count)))
            continue;
        if (find_items(request, cell, UTF8_CELL) || find_items(request, cell, LATIN1_CELL))
            return true;
    }
    return false;
}

static void match_column(struct column_request *request, struct text name, size_t column)
{
    struct request_item **end = request->by_name + request->count + 1,
                        **first = find_items(request, name, UTF8_CELL);
    if (!first)
        first = find_items(request, name, LATIN1_CELL);
    for (struct request_item **at = first; at && at < end && compare_items(at, first) == 0; at++) {
        struct request_item *item = *at;
        bool is_exact = name.size == item->text.size && memcmp(name.data, item->text.data, name.size) == 0;
        if (item->is_exact && !is_exact)
            continue;
        item->matches = is_exact == item->is_exact ? item->matches + 1 : 1;
        item->is_exact = is_exact;
        item->column = column;
    }
}

/* Appends the columns from `first` to before `stop`. */
static int want(struct table *table, size_t first, size_t stop, bool numeric_only, struct error *err)
{
    size_t *wanted = reallocarray(table->wanted, table->wanted_count + stop - first, sizeof *wanted);
    if (!wanted)
        return out_of_memory(err);
    table->wanted = wanted;
    for (size_t i = first; i < stop; i++) {
        if (numeric_only && !table->columns[i].numeric)
            continue;
        wanted[table->wanted_count++] = i;
        table->least_width = i < table->least_width ? table->least_width : i + 1;
    }
    return 0;
}

static int want_all(struct table *table, struct notes *notes, struct error *err)
{
    char label[COLUMN_LABEL_SIZE];
    if (table->least_width == 0)
        return bad_file(err, "the text has no column of plain numbers");
    for (size_t i = 0; i < table->width; i++) {
        const struct column *column = &table->columns[i];
        if (column->numbers + column->others == 0 &&
            (column->name.size > 0 || (i > 0 && i < table->least_width))) {
            note(notes, "column %s and any like it left out, as its first rows are empty",
                 column_label(label, table, i));
            break;
        }
    }
    return want(table, 0, table->width, true, err);
}

static int want_item(struct table *table, const struct request_item *item, struct notes *notes,
                     struct error *err)
{
    char shown[QUOTED_SIZE], list[COLUMN_LIST_SIZE];
    size_t first = position_of(item->text, table->width), last;
    if (first)
        return want(table, first - 1, first, false, err);
    if (item->matches == 1)
        return want(table, item->column, item->column + 1, false, err);
    quoted(shown, item->text);
    if (item->matches > 1)
        return error_set(err, ERR_BAD_REQUEST, "%zu columns are named %s; give --column a number: %s",
                         item->matches, shown, list_columns(list, table, false));
    if (is_all(item->text))
        return want_all(table, notes, err);
    if (range_of(item->text, table->width, &first, &last))
        return first <= last && last <= table->width
                   ? want(table, first - 1, last, false, err)
                   : error_set(err, ERR_BAD_REQUEST,
                               "there are no columns %s; a range is of positions, rising, from 1 to %zu",
                               shown, table->width);
    if (table->has_header)
        return error_set(err, ERR_BAD_REQUEST, "there is no column %s; the columns are %s", shown,
                         list_columns(list, table, false));
    return error_set(err, ERR_BAD_REQUEST,
                     "there is no column %s, nor a header with a cell for each of the rows' %zu; give "
                     "--column a number from 1 to %zu, or --header if the first row has the names",
                     shown, table->width, table->width);
}

static int choose_numeric(struct table *table, struct notes *notes, struct error *err)
{
    int code = want(table, 0, table->width, true, err);
    /* One bare row of numbers is a list. */
    if (code || table->wanted_count == 1 || (table->is_one_row && !table->has_header))
        return code;
    bool is_bare = !table->has_header && table->wanted_count == table->width;
    if (is_bare && !table->may_be_one_column) {
        note(notes, "all %zu columns read (--column chooses)", table->width);
        return 0;
    }
    char list[COLUMN_LIST_SIZE];
    bool may_be_marks =
        table->delimiter == ',' && !table->has_header && (is_bare || table->wanted_count == 2);
    return error_set(
        err, ERR_BAD_REQUEST,
        "%zu columns are numeric (%s); choose with --column NAME or N, several with commas, or all%s",
        table->wanted_count, list_columns(list, table, true),
        may_be_marks ? ". If the commas are inside numbers, quote those, or separate cells with "
                       "; and start the file with the line sep=;"
                     : "");
}

int table_choose_columns(struct table *table, struct column_request *request, struct notes *notes,
                         struct error *err)
{
    if (request->count == 0)
        return choose_numeric(table, notes, err);
    table->is_one_row = false;
    for (size_t i = 0; i <= request->count; i++)
        request->items[i] = (struct request_item){.text = request->items[i].text};
    for (size_t i = 0; i < table->width; i++)
        match_column(request, table->columns[i].name, i);
    const struct request_item *whole = &request->items[request->count];
    if (whole->matches == 1)
        return want_item(table, whole, notes, err);
    int code = 0;
    for (size_t i = 0; i < request->count && code == 0; i++)
        code = want_item(table, &request->items[i], notes, err);
    return code;
}
