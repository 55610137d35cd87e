/* Works out a table's layout from its first rows. */
#include "client/gpuctl/formats/text/decimal.h"
#include "client/gpuctl/formats/text/table.h"

#include <ctype.h>
#include <strings.h>

enum { SURVEYED_ROWS = 1000 };

enum cell_kind { CELL_MISSING, CELL_NUMBER, CELL_OTHER };

struct survey {
    struct table *table;
    struct records records;
    const char *start; /* after any sep= line */
    size_t row_limit;
    const char *column_option;
    struct notes *notes;
    struct error *err;
};

static bool is_number(struct text cell)
{
    struct decimal number;
    return decimal_parse(cell, '.', &number) || decimal_parse(cell, ',', &number);
}

/* $12, 12% and (12) are not read, but their column must not be passed over for another. */
static bool is_decorated_number(struct text cell)
{
    static const char *const signs[] = {"$", "-$", "\u20ac", "\u00a3", "\u00a5", "%"};
    if (cell.size > 2 && cell.data[0] == '(' && cell.data[cell.size - 1] == ')')
        return is_number((struct text){cell.data + 1, cell.size - 2});
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++) {
        size_t size = strlen(signs[i]), rest = cell.size - size;
        if (cell.size > size && memcmp(cell.data, signs[i], size) == 0)
            return is_number(text_trim((struct text){cell.data + size, rest}));
        if (cell.size > size && memcmp(cell.data + rest, signs[i], size) == 0)
            return is_number(text_trim((struct text){cell.data, rest}));
    }
    return false;
}

static enum cell_kind cell_kind(struct text cell)
{
    return cell_is_missing(cell)                          ? CELL_MISSING
           : is_number(cell) || is_decorated_number(cell) ? CELL_NUMBER
                                                          : CELL_OTHER;
}

static size_t count_cells(const struct records *records, enum cell_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < records->count; i++)
        count += cell_kind(records->cells[i]) == kind;
    return count;
}

static struct records *rewind_to(struct survey *survey, const char *at)
{
    survey->records.next = at;
    survey->records.delimiter = survey->table->delimiter;
    return &survey->records;
}

/* How the rows that hold a number look under one delimiter. */
struct split {
    size_t rows, split_rows, clean_rows; /* with a number; and several cells; and nothing else */
    size_t width;                        /* the commonest, if most agree */
};

static struct split try_delimiter(struct survey *survey, char delimiter)
{
    struct split split = {0};
    size_t votes = 0;
    survey->table->delimiter = delimiter;
    struct records *records = rewind_to(survey, survey->start);
    for (size_t row = 0; row < survey->row_limit && records_next_cells(records); row++) {
        if (count_cells(records, CELL_NUMBER) == 0)
            continue;
        split.rows++;
        split.split_rows += records->count > 1;
        split.clean_rows += records->count > 1 && count_cells(records, CELL_OTHER) == 0;
        if (votes == 0)
            split.width = records->count;
        votes += split.width == records->count ? 1 : -1;
    }
    return split;
}

/* Takes the first delimiter that frees a number in about as many rows as any does, unless a later one leaves
 * nothing but numbers. Returns the table's width, or 0 if there are no numbers. */
static size_t choose_delimiter(struct survey *survey)
{
    static const char delimiters[] = {'\t', ';', '|', ',', BLANKS};
    enum { COUNT = sizeof delimiters };
    struct split whole = try_delimiter(survey, NO_DELIMITER), splits[COUNT];
    size_t most_rows = whole.rows;
    for (int i = 0; i < COUNT; i++) {
        splits[i] = try_delimiter(survey, delimiters[i]);
        most_rows = splits[i].rows > most_rows ? splits[i].rows : most_rows;
    }
    int chosen = -1;
    for (int i = 0; i < COUNT; i++) {
        bool is_clean = 2 * splits[i].clean_rows > most_rows;
        /* Spaces free numbers from titles and dates too, so they count against every other delimiter's rows.
         */
        bool splits_most = delimiters[i] == BLANKS
                               ? 2 * splits[i].split_rows > most_rows
                               : 2 * splits[i].split_rows > splits[i].rows &&
                                     splits[i].rows > whole.rows / 2 && 4 * splits[i].rows > most_rows;
        if (chosen < 0 ? splits_most : is_clean && 2 * splits[chosen].clean_rows <= splits[chosen].rows)
            chosen = i;
    }
    survey->table->delimiter = chosen < 0 ? NO_DELIMITER : delimiters[chosen];
    return chosen < 0 ? whole.width : splits[chosen].width;
}

/* Excel's "sep=;" */
static char take_delimiter_line(struct survey *survey)
{
    const char *at = survey->start, *end = survey->table->end;
    if (end - at < 6 || strncasecmp(at, "sep=", 4) != 0 || !at[4] || !strchr(",;\t| :", at[4]) ||
        !is_line_end(at[5]))
        return 0;
    survey->start = skip_line_end(at + 5, end);
    return at[4];
}

static char proven_mark(struct text cell)
{
    struct decimal number;
    bool by_point = decimal_parse(cell, '.', &number), by_comma = decimal_parse(cell, ',', &number);
    return by_point == by_comma ? '\0' : by_point ? '.' : ',';
}

/* Counts each column's cells, from the first full row with a number. */
static void classify_columns(struct survey *survey)
{
    struct table *table = survey->table;
    struct records *records = rewind_to(survey, survey->start);
    size_t rows = 0;
    while (rows < survey->row_limit && records_next_cells(records)) {
        if (rows == 0 && (records->count < table->width || count_cells(records, CELL_NUMBER) == 0))
            continue;
        rows++;
        for (size_t i = 0; i < records->count && i < table->width; i++) {
            enum cell_kind kind = cell_kind(records->cells[i]);
            table->columns[i].numbers += kind == CELL_NUMBER;
            table->columns[i].others += kind == CELL_OTHER;
            if (!table->mark)
                table->mark = proven_mark(records->cells[i]);
        }
    }
    table->is_one_row = rows == 1;
    for (size_t i = 0; i < table->width; i++) {
        struct column *column = &table->columns[i];
        column->numeric = column->numbers > 0 && column->numbers >= column->others;
        if (column->numeric)
            table->least_width = i + 1;
    }
}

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

/* A row whose numbers are bad must not pass for a title or a header. It gives itself away by a cell such as a
 * date, and below a header by any cell that starts with a digit. */
static bool looks_like_row(const struct records *records, bool below_header)
{
    for (size_t i = 0; i < records->count; i++) {
        struct text cell = records->cells[i];
        bool has_digit = false, has_letter = false;
        for (size_t k = 0; k < cell.size; k++) {
            has_digit |= is_digit(cell.data[k]);
            has_letter |= isalpha((uint8_t)cell.data[k]) || (uint8_t)cell.data[k] >= 0x80;
        }
        if ((has_digit && (!has_letter || (below_header && is_digit(cell.data[0])))) ||
            cell_is_spreadsheet_error(cell))
            return true;
    }
    return false;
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
    bool like_row = looks_like_row(records, was_adjacent && survey->table->width > 1);
    bool may_be_header = tally.is_full && tally.kinds[CELL_OTHER] > 0 && !like_row &&
                         (!is_comment || (records->count == survey->table->width && !heading->header));
    heading->is_adjacent = false;
    if (records->kind == RECORD_BLANK) {
        if (!heading->header)
            heading->first_row = NULL;
    } else if (may_be_header && was_adjacent && !is_named && looks_like_units(survey->table, records)) {
        note(survey->notes, "line %zu taken as units", table_line(survey->table, records->start));
    } else if (!heading->is_named && (is_named || may_be_header)) {
        bool is_in_doubt = was_adjacent && heading->is_complete && !is_named;
        *heading = (struct heading){.header = records->start,
                                    .overridden = is_in_doubt ? heading->header : NULL,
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
    struct records *records = rewind_to(survey, header);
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

static int find_header(struct survey *survey)
{
    struct table *table = survey->table;
    struct heading heading = {0};
    struct records *records = rewind_to(survey, survey->start);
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

/* Leaves out a last row that calls itself a total. */
static void drop_total_row(struct survey *survey)
{
    static const char *const labels[] = {"total", "totals", "total:", "grand total", "sum"};
    struct table *table = survey->table;
    const char *line = table->end;
    while (line > table->first_row && line[-1] && strchr("\r\n\t ,;", line[-1]))
        line--;
    while (line > table->first_row && !is_line_end(line[-1]))
        line--;
    struct records *records = rewind_to(survey, line);
    if (line == table->first_row || table->width == 1 || !records_next_cells(records))
        return;
    struct text first = records->cells[0];
    for (size_t i = 0; i < sizeof labels / sizeof *labels; i++) {
        if (first.size == strlen(labels[i]) && strncasecmp(first.data, labels[i], first.size) == 0) {
            note(survey->notes, "the last row left out, as it is a total");
            table->end = line;
        }
    }
}

static int no_numbers(struct survey *survey)
{
    char line[QUOTED_SIZE];
    survey->table->delimiter = NO_DELIMITER;
    struct records *records = rewind_to(survey, survey->start);
    if (!records_next_cells(records))
        return bad_file(survey->err, "the text has no numbers, only blank lines and comments");
    struct text example = records->cells[0];
    if (records_next_cells(records))
        example = records->cells[0];
    return bad_file(survey->err, "the text has no column of plain numbers; line %zu is %s",
                    table_line(survey->table, example.data), quoted(line, example));
}

/* `delimiter` is 0 if it is still to be chosen. */
static int survey_with(struct survey *survey, char delimiter)
{
    struct table *table = survey->table;
    size_t width = 0;
    for (int pass = 0; pass < 2 && width == 0; pass++) {
        survey->row_limit = pass == 0 ? SURVEYED_ROWS : SIZE_MAX;
        width = delimiter ? try_delimiter(survey, delimiter).width : choose_delimiter(survey);
    }
    if (width == 0)
        return no_numbers(survey);
    if (!(table->columns = calloc(width, sizeof *table->columns)))
        return out_of_memory(survey->err);
    table->width = width;
    classify_columns(survey);
    if (table->least_width == 0 && !survey->column_option)
        return no_numbers(survey);
    int code = find_header(survey);
    if (code)
        return code;
    drop_total_row(survey);
    return table_choose_columns(table, survey->column_option, survey->err);
}

int table_survey(struct table *table, struct text text, const char *column_option, struct notes *notes,
                 struct error *err)
{
    const struct table blank = {.text = text, .end = text.data + text.size};
    struct survey survey = {table, {.end = blank.end}, text.data, 0, column_option, notes, err};
    *table = blank;
    char stated = take_delimiter_line(&survey);
    int code = survey_with(&survey, stated);
    /* One name above numbers such as 12,5 shows that their commas or spaces are no delimiters. */
    if (code == ERR_BAD_REQUEST && column_option && !stated && !table->has_header) {
        struct error second;
        table_release(table);
        *table = blank;
        survey.err = &second;
        if (survey_with(&survey, NO_DELIMITER) == 0)
            code = 0;
    }
    free(survey.records.cells);
    return survey.records.out_of_memory ? out_of_memory(err) : code;
}

void table_release(struct table *table)
{
    free(table->columns);
    free(table->wanted);
}

size_t table_line(const struct table *table, const char *at)
{
    return count_line_ends(table->text.data, at) + 1;
}
