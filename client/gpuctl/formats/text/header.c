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
};

static void consider_line(struct survey *survey, struct heading *heading, struct tally tally)
{
    const struct records *records = &survey->records;
    bool was_adjacent = heading->is_adjacent, is_comment = records->kind == RECORD_COMMENT;
    bool is_named = tally.is_full && column_option_names(survey->column_option, records);
    bool like_row = looks_like_row(records);
    bool is_contested = was_adjacent && heading->is_complete && !is_named;
    bool may_be_header = tally.is_full && tally.kinds[CELL_OTHER] > 0 && !like_row &&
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
                                    .is_adjacent = true};
    } else if (!is_comment && !heading->first_row && (tally.is_full || like_row)) {
        heading->first_row = records->start;
    }
}

static int take_names(struct survey *survey, const char *header)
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
        table->columns[i].name = records->cells[i];
    table->has_header = true;
    return 0;
}

int survey_header(struct survey *survey)
{
    struct table *table = survey->table;
    struct heading heading = {0};
    struct records *records = survey_rewind(survey, survey->start);
    while (records_next(records)) {
        struct tally tally = tally_record(table, records);
        bool is_good_row = records->kind == RECORD_CELLS && records->count >= table->least_width &&
                           tally.kinds[CELL_NUMBER] > 0 && tally.kinds[CELL_OTHER] == 0;
        /* Names can be numbers, as years are. */
        if (is_good_row && (heading.is_named || !column_option_names(survey->column_option, records))) {
            heading.first_row = heading.first_row ? heading.first_row : records->start;
            break;
        }
        consider_line(survey, &heading, tally);
    }
    table->first_row = heading.first_row ? heading.first_row : table->end;
    if (heading.overridden)
        note(survey->notes, "line %zu taken as a title and line %zu as the header",
             table_line(table, heading.overridden), table_line(table, heading.header));
    return heading.header ? take_names(survey, heading.header) : 0;
}
