#include "client/gpuctl/formats/text/encoding.h"

#include <ctype.h>

enum encoding { BYTES, UTF16_LE, UTF16_BE };
enum { PROBE_UNITS = 2048, BYTE_ORDER_MARK = 0xfeff };

static unsigned unit_at(const uint8_t *data, size_t index, enum encoding encoding)
{
    if (encoding == BYTES)
        return data[index];
    return data[2 * index + (encoding == UTF16_LE)] << 8 | data[2 * index + (encoding == UTF16_BE)];
}

static bool is_control(unsigned unit)
{
    return unit < ' ' && !isspace((int)unit) && unit != '\x1b' && unit != '\x1a';
}

/* Whether a line end comes before any control character, and none follows it for as long as the probe. */
static bool has_long_first_line(const uint8_t *data, size_t units, enum encoding encoding)
{
    size_t stop = SIZE_MAX;
    for (size_t i = 0; i < units && i < stop; i++) {
        unsigned unit = unit_at(data, i, encoding);
        if (is_control(unit))
            return false;
        if (stop == SIZE_MAX && (unit == '\n' || unit == '\r'))
            stop = i + PROBE_UNITS;
    }
    return stop != SIZE_MAX;
}

/* Text has hardly any control characters. A table has line ends or is one line of digits, which a light
 * picture's bytes are not. */
static bool reads_as(const uint8_t *data, size_t size, enum encoding encoding)
{
    size_t units = encoding == BYTES ? size : size / 2, controls = 0, ascii = 0, line_ends = 0, digits = 0;
    size_t probed = units < PROBE_UNITS ? units : PROBE_UNITS;
    for (size_t i = 0; i < probed; i++) {
        unsigned unit = unit_at(data, i, encoding);
        controls += is_control(unit);
        ascii += unit < 0x80;
        line_ends += unit == '\n' || unit == '\r';
        digits += unit >= '0' && unit <= '9';
    }
    if (probed == 0 || controls > (encoding == BYTES && probed >= 16) + probed / 256)
        return false;
    if (encoding != BYTES && unit_at(data, 0, encoding) != BYTE_ORDER_MARK && (ascii < probed / 2 || !digits))
        return false;
    if (line_ends > 0 || units == probed)
        return true;
    bool has_separator = false;
    for (size_t i = 0; i < probed; i++)
        has_separator |=
            unit_at(data, i, encoding) < 0x80 && strchr(",;\t |", (int)unit_at(data, i, encoding));
    return has_separator && ((digits > probed / 16 && ascii > probed - probed / 16) ||
                             has_long_first_line(data, units, encoding));
}

static bool find_encoding(const uint8_t *data, size_t size, enum encoding *encoding)
{
    for (*encoding = UTF16_LE; *encoding <= UTF16_BE; ++*encoding)
        if (reads_as(data, size, *encoding))
            return true;
    *encoding = BYTES;
    return reads_as(data, size, BYTES);
}

bool looks_like_text(const uint8_t *data, size_t size)
{
    enum encoding encoding;
    return find_encoding(data, size, &encoding);
}

static char *put_utf8(char *out, unsigned code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

int text_decode(const struct reading *reading, struct text *text, char **converted)
{
    enum encoding encoding;
    find_encoding(reading->data, reading->size, &encoding);
    *text = (struct text){(const char *)reading->data, reading->size};
    if (encoding != BYTES) {
        size_t units = reading->size / 2;
        if (reading->size % 2)
            return bad_file(reading->err, "the UTF-16 text is truncated: it ends in half a character");
        char *out = *converted = malloc(3 * units);
        if (!out)
            return out_of_memory(reading->err);
        for (size_t i = 0; i < units; i++) {
            unsigned code = unit_at(reading->data, i, encoding);
            if (code >> 10 == 0x36 && i + 1 < units && unit_at(reading->data, i + 1, encoding) >> 10 == 0x37)
                code = 0x10000 + ((code & 0x3ff) << 10 | (unit_at(reading->data, ++i, encoding) & 0x3ff));
            out = put_utf8(out, code);
        }
        *text = (struct text){*converted, out - *converted};
    }
    while (text->size >= 3 && memcmp(text->data, "\ufeff", 3) == 0)
        *text = (struct text){text->data + 3, text->size - 3};
    if (text->size > 0 && text->data[text->size - 1] == '\x1a') /* DOS's end of file */
        text->size--;
    return 0;
}

int compare_names(struct text name, struct text wanted, enum name_form form)
{
    size_t matched = 0;
    for (size_t i = 0; i < name.size; i++) {
        char bytes[4] = {name.data[i]};
        size_t size = form == LATIN1_CELL ? (size_t)(put_utf8(bytes, (uint8_t)name.data[i]) - bytes) : 1;
        for (size_t k = 0; k < size; k++) {
            int order = matched == wanted.size
                            ? 1
                            : tolower((uint8_t)bytes[k]) - tolower((uint8_t)wanted.data[matched++]);
            if (order)
                return order;
        }
        i += form != AS_TYPED && name.data[i] == '"' && i + 1 < name.size && name.data[i + 1] == '"';
    }
    return matched == wanted.size ? 0 : -1;
}
