#include "client/gpuctl/formats/text/records.h"

#include "client/gpuctl/formats/text/cells.h"

size_t count_line_ends(const char *at, const char *end)
{
    enum { BLOCK = 240 }; /* counted in a byte, which vectorises well */
    size_t count = 0;
    for (; end - at > BLOCK; at += BLOCK) {
        uint8_t in_block = 0;
        for (int i = 0; i < BLOCK; i++)
            in_block += (at[i] == '\n') | ((at[i] == '\r') & (at[i + 1] != '\n'));
        count += in_block;
    }
    for (; at < end; at++)
        count += *at == '\n' || (*at == '\r' && (at + 1 == end || at[1] != '\n'));
    return count;
}

static bool ends_cell(const struct records *records, char c)
{
    return is_line_end(c) || c == records->delimiter || (c == '\t' && records->delimiter == BLANKS);
}

static const char *skip_padding(const struct records *records, const char *at)
{
    while (at < records->end && is_blank(*at) && !(*at == '\t' && records->delimiter == '\t'))
        at++;
    return at;
}

/* The closing quote of a cell whose content starts at `at`, or NULL. */
static const char *closing_quote(const char *at, const char *end)
{
    while ((at = memchr(at, '"', end - at)) && at + 1 < end && at[1] == '"')
        at += 2;
    return at;
}

/* Returns where the cell ends. Quotes count only around a whole cell. */
static const char *scan_cell(struct records *records, const char *start, struct text *cell)
{
    const char *at = start, *end = records->end;
    if (at < end && *at == '"' && records->kind != RECORD_COMMENT) {
        const char *close = closing_quote(at + 1, end);
        const char *after = !close                         ? NULL
                            : records->delimiter == BLANKS ? close + 1
                                                           : skip_padding(records, close + 1);
        if (after && (after == end || ends_cell(records, *after))) {
            *cell = text_trim((struct text){at + 1, close - at - 1});
            return after;
        }
        records->unclosed_quote |= !close;
    }
    while (at < end && !ends_cell(records, *at))
        at++;
    *cell = text_trim((struct text){start, at - start});
    return at;
}

static bool make_room(struct records *records)
{
    if (records->count < records->capacity)
        return true;
    size_t capacity = 2 * records->capacity + 16;
    struct text *cells = realloc(records->cells, capacity * sizeof *cells);
    records->out_of_memory = !cells;
    if (cells) {
        records->cells = cells;
        records->capacity = capacity;
    }
    return cells != NULL;
}

/* A comment starts with #, as a spreadsheet's error and a cell such as #12 do not. */
static bool starts_comment(struct records *records, const char *at)
{
    if (at == records->end || *at != '#')
        return records->end - at >= 3 && memcmp(at, "```", 3) == 0;
    struct text cell;
    const char *after = scan_cell(records, at, &cell);
    bool more_cells = after < records->end && !is_line_end(*after) &&
                      (records->delimiter != BLANKS || records->hash_starts_label);
    bool is_label =
        more_cells && cell.size > 1 && !is_blank(cell.data[1]) && !memchr(cell.data, ' ', cell.size);
    return !is_label && !cell_is_missing(cell) && !cell_is_spreadsheet_error(cell);
}

bool records_next(struct records *records)
{
    if (records->next >= records->end)
        return false;
    const char *at = skip_padding(records, records->next), *end = records->end;
    bool has_content = false, quoted_first = at < end && *at == '"';
    records->start = records->next;
    records->count = 0;
    records->unclosed_quote = false;
    records->kind = RECORD_CELLS;
    if (starts_comment(records, at)) {
        records->kind = RECORD_COMMENT;
        at = skip_padding(records, at + 1);
    }
    for (bool more = true; more;) {
        if (!make_room(records))
            return false;
        struct text *cell = &records->cells[records->count++];
        at = scan_cell(records, at, cell);
        has_content |= cell->size > 0;
        more = at < end && !is_line_end(*at);
        if (more)
            at = skip_padding(records, at + 1);
        if (records->delimiter == BLANKS)
            more = at < end && !is_line_end(*at);
    }
    /* A lone "" is how a file of one column shows an empty cell. */
    if (records->kind == RECORD_CELLS && !has_content && !(quoted_first && records->count == 1))
        records->kind = RECORD_BLANK;
    records->next = skip_line_end(at, end);
    return true;
}

bool records_next_cells(struct records *records)
{
    while (records_next(records))
        if (records->kind == RECORD_CELLS)
            return true;
    return false;
}
