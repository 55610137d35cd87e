/* Tells titles, the header and rows apart, above the first row of good numbers. */
#include "client/gpuctl/formats/text/decimal.h"
#include "client/gpuctl/formats/text/survey.h"

#include <ctype.h>

/* What a record has in the numeric columns. */
struct tally {
    size_t kinds[CELL_OTHER + 1];
    bool is_full; /* wide enough for a header or a row */
};

static struct tally tally_record(const struct table *table, const struct records *records)
{
    struct tally tally = {.is_full = table->delimiter == BLANKS ? records->count == table->width
                                                                : records->count >= table->least_width};
    for (size_t i = 0; i < records->count && i < table->width; i++)
        if (table->columns[i].numeric)
            tally.kinds[cell_kind(records->cells[i])]++;
    return tally;
}

/* A row whose numbers are bad must not pass for a title or a header. A cell such as a date gives it away. */
static bool looks_like_row(const struct records *records)
{
    for (size_t i = 0; i < records->count; i++) {
        struct text cell = records->cells[i];
        bool has_letter = false;
        for (size_t k = 0; k < cell.size; k++)
            has_letter |= isalpha((uint8_t)cell.data[k]) || (uint8_t)cell.data[k] >= 0x80;
        if ((cell_has_digit(cell) && !has_letter) || cell_is_spreadsheet_error(cell))
            return true;
    }
    return false;
}

/* Right below a line that names every numeric column, it takes evidence to be the header instead: no
 * numerals, where the rows have dates or the like. With one column there can be none, and a title is likelier
 * than a bad first cell. */
static bool may_be_second_header(const struct table *table, const struct records *records)
{
    bool lacks_digits = table->width == 1;
    for (size_t i = 0; i < records->count && i < table->width; i++) {
        const struct column *column = &table->columns[i];
        if (cell_has_numeral_word(records->cells[i]))
            return false;
        lacks_digits |= !column->numeric && 2 * column->with_digits > column->others &&
                        !cell_has_digit(records->cells[i]);
    }
    return lacks_digits;
}

/* Units below the names: in brackets, or under the numeric columns only. */
static bool looks_like_units(const struct table *table, const struct records *records)
{
    bool bracketed = true, has_gap = false, has_label = false;
    for (size_t i = 0; i < records->count && i < table->width; i++) {
        struct text cell = records->cells[i];
        if (table->columns[i].numeric) {
            bracketed &= cell.size == 0 || cell.data[0] == '(' || cell.data[0] == '[';
        } else if (table->columns[i].others > 0) {
            has_gap |= cell.size == 0;
            has_label |= cell.size > 0;
        }
    }
    return bracketed || (has_gap && !has_label);
}

/* What is known so far of the lines above the first good row. */
struct heading {
    const char *header;
    const char *first_row;  /* NULL until something that may be a row follows the header or the titles */
    const char *overridden; /* an earlier line, just above the header, that could have been it */
    bool is_named;          /* --column names a cell of the header, which settles it */
    bool is_complete;       /* the header names every numeric column */
    bool is_adjacent;       /* the header is the line before this one */
    bool is_weak;           /* the header is a comment, or has one name and room for more, as a title has */
};

static bool comment_may_be_row(const struct table *table, const struct heading *heading,
                               const struct records *records)
{
    return table_comment_fits(table, records) && (heading->header || table_comment_is_label(table, records));
}

static void consider_line(struct survey *survey, struct heading *heading, struct tally tally)
{
    const struct records *records = &survey->records;
    bool was_adjacent = heading->is_adjacent, is_comment = records->kind == RECORD_COMMENT;
    bool is_wanted = tally.is_full && survey->header != HEADER_ABSENT;
    bool is_named = is_wanted && request_names(&survey->request, records, false);
    bool like_row = looks_like_row(records);
    bool is_contested = was_adjacent && heading->is_complete && !is_named;
    bool may_be_header = is_wanted && tally.kinds[CELL_OTHER] > 0 && !like_row &&
                         (!is_comment || (records->count == survey->table->width && !heading->header));
    heading->is_adjacent = false;
    if (records->kind == RECORD_BLANK) {
        if (!heading->header)
            heading->first_row = NULL;
    } else if (may_be_header && was_adjacent && !is_named && looks_like_units(survey->table, records)) {
        note(survey->notes, "line %zu taken as units", table_line(survey->table, records->start));
    } else if (!heading->is_named &&
               (is_named ||
                (may_be_header && (!is_contested || may_be_second_header(survey->table, records))))) {
        *heading = (struct heading){.header = records->start,
                                    .overridden = is_contested ? heading->header : NULL,
                                    .is_named = is_named,
                                    .is_complete = tally.kinds[CELL_MISSING] == 0 && !is_comment,
                                    .is_adjacent = true,
                                    .is_weak = !is_named && (is_comment || (tally.kinds[CELL_OTHER] == 1 &&
                                                                            tally.kinds[CELL_MISSING] > 0 &&
                                                                            records->cells[0].size > 0))};
    } else if (!heading->first_row && (is_comment ? comment_may_be_row(survey->table, heading, records)
                                                  : tally.is_full || like_row)) {
        heading->first_row = records->start;
    }
}

/* The names start at the column `skipped`. */
static int take_names(struct survey *survey, const char *header, size_t skipped)
{
    struct table *table = survey->table;
    struct records *records = survey_rewind(survey, header);
    records_next(records);
    if (records->count > table->width) {
        struct column *columns = realloc(table->columns, records->count * sizeof *columns);
        if (!columns)
            return out_of_memory(survey->err);
        memset(columns + table->width, 0, (records->count - table->width) * sizeof *columns);
        table->columns = columns;
        table->width = records->count;
    }
    for (size_t i = 0; i < records->count; i++)
        table->columns[skipped + i].name = records->cells[i];
    table->has_header = true;
    return 0;
}

/* R, and pandas if asked, give the column of row names no cell in the header. `line` is the last above the
 * first row, and one cell short. */
static bool names_all_but_first(struct survey *survey, const struct heading *heading, const char *line)
{
    struct table *table = survey->table;
    struct records *records = survey_rewind(survey, heading->first_row);
    if (!records_next(records) || records->count != table->width ||
        (heading->header && heading->header != line && !heading->is_weak))
        return false;
    struct text name = records->cells[0];
    bool is_quoted = *line == '"' && *records->start == '"',
         counts = text_is(name, "1") || text_is(name, "0");
    bool is_so = heading->header == line
                     ? is_quoted && counts && records->cells[table->width - 1].size > 0
                     : is_quoted || (!table->is_one_row &&
                                     (!table->columns[0].numeric || (counts && table->width > 2)));
    if (is_so && is_quoted && table->least_width > 1)
        table->columns[0].numeric = false;
    return is_so;
}

/* Takes the first row for the header, if --header or its look says so. Below a header of words, only years
 * are suspected. */
static void settle_first_row(struct survey *survey, struct heading *heading)
{
    const struct table *table = survey->table;
    bool is_told = survey->header == HEADER_PRESENT, has_rival = heading->header && !heading->is_weak;
    enum header_likeness likeness =
        heading->is_named ? LIKE_A_ROW : survey_first_row(survey, heading->first_row);
    if (heading->header && likeness == MAY_BE_A_HEADER)
        likeness = LIKE_A_ROW;
    bool is_header = has_rival ? is_told && likeness == LIKE_A_HEADER : is_told || likeness == LIKE_A_HEADER;
    struct records *records = survey_rewind(survey, heading->first_row);
    while (records_next_cells(records) && records->count < table->least_width)
        continue;
    if (!is_told && likeness != LIKE_A_ROW)
        note(survey->notes, "line %zu %s; --header%s settles that", table_line(table, records->start),
             is_header ? "taken as the header, as it has years"
                       : "read as a row, though it may be the header",
             has_rival ? "" : " or --no-header");
    if (!is_header)
        return;
    heading->header = records->start;
    heading->first_row = records->next;
    if (!records_next_cells(records))
        return;
    struct tally below = tally_record(table, records);
    if (below.kinds[CELL_NUMBER] == 0 && below.kinds[CELL_OTHER] > 0 && looks_like_units(table, records)) {
        note(survey->notes, "line %zu taken as units", table_line(table, records->start));
        heading->first_row = records->next;
    }
}

int survey_header(struct survey *survey)
{
    struct table *table = survey->table;
    struct heading heading = {0};
    struct records *records = survey_rewind(survey, survey->start);
    bool may_have_header = survey->header != HEADER_ABSENT;
    const char *short_line = NULL;
    while (records_next(records)) {
        struct tally tally = tally_record(table, records);
        bool is_good_row = records->kind == RECORD_CELLS && records->count >= table->least_width &&
                           tally.kinds[CELL_NUMBER] > 0 && tally.kinds[CELL_OTHER] == 0;
        /* Names can be numbers, as years are. */
        if (is_good_row &&
            (heading.is_named || !may_have_header || !request_names(&survey->request, records, true))) {
            heading.first_row = heading.first_row ? heading.first_row : records->start;
            break;
        }
        consider_line(survey, &heading, tally);
        if (!heading.first_row && records->kind == RECORD_CELLS)
            short_line = may_have_header && records->count + 1 == table->width ? records->start : NULL;
    }
    size_t skipped = heading.first_row && short_line && names_all_but_first(survey, &heading, short_line);
    if (skipped)
        heading.header = short_line;
    else if (heading.first_row && may_have_header)
        settle_first_row(survey, &heading);
    table->first_row = heading.first_row ? heading.first_row : table->end;
    if (heading.overridden)
        note(survey->notes, "line %zu taken as a title and line %zu as the header",
             table_line(table, heading.overridden), table_line(table, heading.header));
    return heading.header ? take_names(survey, heading.header, skipped) : 0;
}
