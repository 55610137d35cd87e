#include "protocol/json.h"

#include "protocol/unpack.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

void json_write_text(FILE *out, struct text text)
{
    putc_unlocked('"', out);
    while (text.size > 0) {
        char piece[256];
        size_t size = text_copy_utf8(piece, sizeof piece, text);
        for (const unsigned char *c = (unsigned char *)piece; *c; c++) {
            if ((*c & 0xc0) != 0x80 && !text_printable_size((struct text){
                                           (const char *)c, size - (size_t)(c - (unsigned char *)piece)})) {
                unsigned point = *c & (*c < 0x80 ? 0x7fU : 0x1fU);
                while ((c[1] & 0xc0) == 0x80)
                    point = point << 6 | (*++c & 0x3fU);
                fprintf(out, "\\u%04x", point);
                continue;
            }
            if (*c == '"' || *c == '\\')
                putc_unlocked('\\', out);
            putc_unlocked(*c, out);
        }
        text = (struct text){text.data + size, text.size - size};
    }
    putc_unlocked('"', out);
}

static void write_real(FILE *out, double value)
{
    char digits[32] = "null";
    for (int precision = 15; isfinite(value) && precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    fputs_unlocked(digits, out);
}

static void write_map(FILE *out, const msgpack_object_map *map)
{
    putc_unlocked('{', out);
    for (uint32_t i = 0; i < map->size; i++) {
        char described[VALUE_TEXT_SIZE];
        struct text key;
        if (!unpack_text(&map->ptr[i].key, &key))
            key = text_of(unpack_describe(described, &map->ptr[i].key));
        if (i > 0)
            putc_unlocked(',', out);
        json_write_text(out, key);
        putc_unlocked(':', out);
        json_write(out, &map->ptr[i].val);
    }
    putc_unlocked('}', out);
}

static void write_array(FILE *out, const msgpack_object_array *array)
{
    putc_unlocked('[', out);
    for (uint32_t i = 0; i < array->size; i++) {
        if (i > 0)
            putc_unlocked(',', out);
        json_write(out, &array->ptr[i]);
    }
    putc_unlocked(']', out);
}

void json_write(FILE *out, const msgpack_object *value)
{
    struct text text;
    double real;
    if (unpack_text(value, &text))
        json_write_text(out, text);
    else if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        fprintf(out, "%" PRIu64, value->via.u64);
    else if (value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        fprintf(out, "%" PRId64, value->via.i64);
    else if (unpack_double(value, &real))
        write_real(out, real);
    else if (value->type == MSGPACK_OBJECT_BOOLEAN)
        fputs_unlocked(value->via.boolean ? "true" : "false", out);
    else if (value->type == MSGPACK_OBJECT_MAP)
        write_map(out, &value->via.map);
    else if (value->type == MSGPACK_OBJECT_ARRAY)
        write_array(out, &value->via.array);
    else
        fputs_unlocked("null", out);
}
