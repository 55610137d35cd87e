#include "client/gpuctl/monitor/table.h"

#include "client/gpuctl/monitor/show.h"

#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { CELL_SIZE = 1024, GAP = 2 };

/* Measures the character at `text`, whatever the user's locale, and returns its bytes. */
static size_t measure_character(const char *text, size_t available, int *width)
{
    static locale_t utf8;
    *width = 1;
    if ((unsigned char)text[0] < 0x80 || !(utf8 || (utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL))))
        return 1;
    locale_t previous = uselocale(utf8);
    wchar_t character;
    size_t size = mbrtowc(&character, text, available, &(mbstate_t){0});
    if (size <= available && wcwidth(character) >= 0)
        *width = wcwidth(character);
    uselocale(previous);
    return size <= available ? size : 1;
}

size_t text_fit(const char *text, size_t size, int *columns)
{
    size_t at = 0;
    int used = 0;
    while (at < size) {
        int width;
        size_t step = measure_character(text + at, size - at, &width);
        if (used + width > *columns)
            break;
        used += width;
        at += step;
    }
    *columns = used;
    return at;
}

static int text_width(const char *text)
{
    int columns = INT_MAX;
    text_fit(text, strlen(text), &columns);
    return columns;
}

void table_begin(struct table *table, const struct column *columns)
{
    *table = (struct table){.columns = columns};
    while (columns[table->column_count].title)
        table->column_count++;
    for (size_t i = 0; i < table->column_count; i++)
        table_add(table, "%s", columns[i].title);
}

void table_add(struct table *table, const char *format, ...)
{
    char raw[CELL_SIZE], safe[4 * CELL_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    size_t size = strlen(escape(safe, sizeof safe, raw, strlen(raw))) + 1;

    int *width = &table->widths[table->cell_count % table->column_count];
    int needed = text_width(safe);
    *width = needed > *width ? needed : *width;
    if (table->cell_count == table->capacity) {
        table->capacity = 2 * table->capacity + 64;
        table->cells = resize_array(table->cells, table->capacity, sizeof *table->cells);
    }
    table->cells[table->cell_count++] = memcpy(resize_array(NULL, size, 1), safe, size);
}

void table_end(struct table *table, FILE *out)
{
    int owed = 0; /* spaces, which are printed only when text follows them */
    for (size_t i = 0; i < table->cell_count; i++) {
        size_t column = i % table->column_count;
        char *cell = table->cells[i];
        int padding = table->widths[column] - text_width(cell);
        bool right = table->columns[column].align == ALIGN_RIGHT;
        owed += right ? padding : 0;
        if (*cell) {
            fprintf(out, "%*s%s", owed, "", cell);
            owed = 0;
        }
        owed += (right ? 0 : padding) + GAP;
        if (column + 1 == table->column_count) {
            putc('\n', out);
            owed = 0;
        }
        free(cell);
    }
    free(table->cells);
}
