#include "client/gpuctl/formats/text/survey.h"

#include "client/gpuctl/formats/text/decimal.h"

#include <strings.h>

enum { SURVEYED_ROWS = 1000, MOST_SURVEYED_ROWS = 250000 /* if the first have no number */ };

/* Each delimiter is tried on fewer rows if they are long. */
enum { ENOUGH_ROWS = 20, ENOUGH_BYTES = 1 << 20 };

static size_t count_cells(const struct records *records, enum cell_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < records->count; i++)
        count += cell_kind(records->cells[i]) == kind;
    return count;
}

static bool has_comma_in_number(const struct records *records)
{
    for (size_t i = 0; i < records->count; i++)
        if (memchr(records->cells[i].data, ',', records->cells[i].size) &&
            cell_kind(records->cells[i]) == CELL_NUMBER)
            return true;
    return false;
}

/* How the rows that hold a number look under one delimiter. */
struct split {
    size_t rows, split_rows, clean_rows; /* with a number; and several cells; and nothing else */
    size_t comma_rows;                   /* with a comma inside a number */
    size_t width;                        /* the commonest, if most agree */
};

static struct split try_delimiter(struct survey *survey, char delimiter)
{
    struct split split = {0};
    size_t votes = 0;
    survey->table->delimiter = delimiter;
    struct records *records = survey_rewind(survey, survey->start);
    for (size_t row = 0; row < survey->row_limit && records_next_cells(records); row++) {
        if (count_cells(records, CELL_NUMBER) == 0)
            continue;
        split.rows++;
        split.split_rows += records->count > 1;
        split.clean_rows += records->count > 1 && count_cells(records, CELL_OTHER) == 0;
        split.comma_rows += has_comma_in_number(records);
        if (votes == 0)
            split.width = records->count;
        votes += split.width == records->count ? 1 : -1;
        if (split.rows >= ENOUGH_ROWS && records->next - survey->start > ENOUGH_BYTES)
            break;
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
    const struct split *by_blanks = &splits[COUNT - 1];
    survey->commas_in_doubt = survey->table->delimiter == ',' && 2 * by_blanks->split_rows > most_rows &&
                              2 * by_blanks->comma_rows > most_rows;
    survey->table->may_be_one_column = 2 * whole.rows > most_rows;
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
    struct records *records = survey_rewind(survey, survey->start);
    size_t rows = 0;
    while (rows < survey->row_limit && records_next_cells(records)) {
        if (rows == 0 && (records->count < table->width || count_cells(records, CELL_NUMBER) == 0))
            continue;
        rows++;
        for (size_t i = 0; i < records->count && i < table->width; i++) {
            enum cell_kind kind = cell_kind(records->cells[i]);
            table->columns[i].numbers += kind == CELL_NUMBER;
            table->columns[i].others += kind == CELL_OTHER;
            table->columns[i].with_digits += kind == CELL_OTHER && cell_has_digit(records->cells[i]);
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
    struct records *records = survey_rewind(survey, line);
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
    survey->table->hash_starts_label = false;
    struct records *records = survey_rewind(survey, survey->start);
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
    for (int pass = 0; pass < 3 && width == 0; pass++) {
        survey->row_limit = pass == 1 ? MOST_SURVEYED_ROWS : SURVEYED_ROWS;
        table->hash_starts_label = pass == 2;
        width = delimiter ? try_delimiter(survey, delimiter).width : choose_delimiter(survey);
    }
    if (width == 0)
        return no_numbers(survey);
    if (!(table->columns = calloc(width, sizeof *table->columns)))
        return out_of_memory(survey->err);
    table->width = width;
    classify_columns(survey);
    if (table->least_width == 0 && survey->request.count == 0)
        return no_numbers(survey);
    int code = survey_header(survey);
    if (code)
        return code;
    if (survey->commas_in_doubt && !table->has_header)
        note(survey->notes, "cells taken to be separated by commas; if it is by spaces, start the file with "
                            "the line 'sep= '");
    drop_total_row(survey);
    return table_choose_columns(table, &survey->request, survey->notes, survey->err);
}

int table_survey(struct table *table, struct text text, const struct read_options *options,
                 struct notes *notes, struct error *err)
{
    const struct table blank = {.text = text, .end = text.data + text.size};
    struct survey survey = {.table = table,
                            .records = {.end = blank.end},
                            .start = text.data,
                            .header = options->header,
                            .notes = notes,
                            .err = err};
    *table = blank;
    const struct notes before = *notes;
    char stated = take_delimiter_line(&survey);
    int code = request_parse(&survey.request, options->columns, err);
    if (code == 0)
        code = survey_with(&survey, stated);
    /* One name above numbers such as 12,5 shows that their commas or spaces are no delimiters. */
    if (code == ERR_BAD_REQUEST && options->columns && !stated && !table->has_header) {
        struct error second;
        table_release(table);
        *table = blank;
        survey.err = &second;
        *notes = before;
        if (survey_with(&survey, NO_DELIMITER) == 0)
            code = 0;
    }
    request_release(&survey.request);
    free(survey.records.cells);
    return survey.records.out_of_memory ? out_of_memory(err) : code;
}
