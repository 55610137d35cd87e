/* Names can be numbers: years, wavelengths, or the 0, 1, 2 that pandas gives. */
#include "client/gpuctl/formats/text/decimal.h"
#include "client/gpuctl/formats/text/survey.h"

#include <math.h>

/* What a record has in the numeric columns. */
struct series {
    size_t count, years;
    double first, step;
    bool is_even;   /* its steps are all the same, and not 0 */
    bool is_sorted; /* they all have one sign */
    bool has_fraction;
    bool has_corner; /* the first cell is empty, or some column has labels */
};

static struct series series_of(const struct table *table, const struct records *records)
{
    struct series series = {.is_even = true, .is_sorted = true, .has_corner = records->cells[0].size == 0};
    double last = 0;
    for (size_t i = 0; i < records->count && i < table->width; i++) {
        struct decimal number;
        struct text cell = records->cells[i];
        series.has_corner |= !table->columns[i].numeric && table->columns[i].others > 0;
        if (!table->columns[i].numeric ||
            !(decimal_parse(cell, '.', &number) || decimal_parse(cell, ',', &number)))
            continue;
        double step = number.value - last;
        if (series.count == 0)
            series.first = number.value;
        if (series.count == 1)
            series.step = step;
        if (series.count++ > 0) {
            series.is_even &= step == series.step && step != 0;
            series.is_sorted &= step * series.step > 0;
        }
        series.years += cell.size == 4 && number.is_integer && number.value >= 1800 && number.value <= 2100;
        series.has_fraction |= !number.is_integer && isfinite(number.value);
        last = number.value;
    }
    return series;
}

enum header_likeness survey_first_row(struct survey *survey, const char *row)
{
    enum { ROWS_BELOW = 20 };
    const struct table *table = survey->table;
    struct records *records = survey_rewind(survey, row);
    if (!records_next_cells(records))
        return LIKE_A_ROW;
    struct series top = series_of(table, records);
    if (top.count == 0 || !records_next_cells(records))
        return LIKE_A_ROW;
    struct series second = series_of(table, records);
    size_t years_below = second.years;
    for (int i = 1; i < ROWS_BELOW && records_next_cells(records); i++)
        years_below += series_of(table, records).years;

    bool is_regular = top.is_even && (top.count >= 3 || (top.count == 2 && fabs(top.step) == 1));
    if (top.years == top.count && top.is_sorted) {
        if (is_regular && !(second.years > 0 && second.years == second.count && second.is_even))
            return top.has_corner ? LIKE_A_HEADER : MAY_BE_A_HEADER;
        return years_below == 0 && (top.count > 1 || top.has_corner) ? MAY_BE_A_HEADER : LIKE_A_ROW;
    }
    bool counts_from_0 = top.first == 0 && top.step == 1,
         stands_out = second.has_fraction && !top.has_fraction;
    if (!is_regular || top.step < 0)
        return LIKE_A_ROW;
    if (top.count == 2)
        return counts_from_0 && (stands_out || second.count > 2) ? MAY_BE_A_HEADER : LIKE_A_ROW;
    return !second.is_even && (counts_from_0 || stands_out || top.has_corner) ? MAY_BE_A_HEADER : LIKE_A_ROW;
}
