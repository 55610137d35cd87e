/* NumPy's .npy: a Python dict literal, then the samples. */
#include "client/gpuctl/formats/samples.h"

#include <ctype.h>
#include <stdio.h>

enum { MAGIC_SIZE = 6, HEADER_ALIGNMENT = 64 };

struct header {
    struct array_type type;
    size_t item_size; /* in the file: 2 for f16, which is read as f32 */
    bool big_endian, fortran;
    size_t data_offset;
};

struct cursor {
    const char *at, *end;
};

static void skip_spaces(struct cursor *c)
{
    while (c->at < c->end && isspace((uint8_t)*c->at))
        c->at++;
}

static bool take(struct cursor *c, const char *word)
{
    skip_spaces(c);
    size_t size = strlen(word);
    if ((size_t)(c->end - c->at) < size || memcmp(c->at, word, size) != 0)
        return false;
    c->at += size;
    return true;
}

static bool take_string(struct cursor *c, struct text *string)
{
    take(c, "u"); /* Python 2 */
    if (!take(c, "'") && !take(c, "\""))
        return false;
    const char *close = memchr(c->at, c->at[-1], c->end - c->at);
    if (!close)
        return false;
    *string = (struct text){c->at, close - c->at};
    c->at = close + 1;
    return true;
}

static int malformed(const struct cursor *c, struct error *err)
{
    char rest[QUOTED_SIZE];
    return bad_file(err, "the .npy header is corrupt at %s",
                    quoted(rest, (struct text){c->at, c->end - c->at}));
}

static int parse_shape(struct cursor *c, struct array_type *type, struct error *err)
{
    if (!take(c, "("))
        return malformed(c, err);
    for (type->rank = 0; !take(c, ")"); type->rank++) {
        if (c->at == c->end || !isdigit((uint8_t)*c->at))
            return malformed(c, err);
        if (type->rank == ARRAY_MAX_RANK)
            return bad_file(err, "the array has more than %d axes; reshape it", ARRAY_MAX_RANK);
        uint64_t size = 0;
        for (; c->at < c->end && isdigit((uint8_t)*c->at); c->at++) {
            if (size > ARRAY_MAX_BYTES)
                return malformed(c, err);
            size = size * 10 + (*c->at - '0');
        }
        type->shape[type->rank] = size;
        take(c, "L"); /* Python 2 */
        take(c, ",");
    }
    return 0;
}

static char kind_of(enum dtype dtype)
{
    return dtype_names[dtype][0];
}

static const char *unsupported_kind(char kind)
{
    switch (kind) {
    case 'c':
        return "complex numbers";
    case 'S':
    case 'U':
        return "strings";
    case 'O':
        return "Python objects";
    case 'M':
    case 'm':
        return "dates or durations";
    default:
        return "samples of an unsupported dtype";
    }
}

static int parse_descr(struct cursor *c, struct header *header, struct error *err)
{
    struct text descr;
    if (take(c, "["))
        return bad_file(err, "the array has a structured dtype; save one field of it");
    if (!take_string(c, &descr) || descr.size < 2)
        return malformed(c, err);
    size_t order = strchr("<>|=", descr.data[0]) != NULL;
    char kind = descr.data[order];
    header->big_endian = descr.data[0] == '>';
    header->item_size = descr.size == order + 2 ? (size_t)(descr.data[order + 1] - '0') : 0;

    size_t size = kind == 'f' && header->item_size == 2 ? 4 : header->item_size;
    for (int dtype = 0; dtype < C_DTYPE_COUNT; dtype++) {
        if (dtype_size(dtype) == size && (kind_of(dtype) == kind || (kind == 'b' && dtype == DTYPE_U8))) {
            header->type.dtype = dtype;
            return 0;
        }
    }
    char name[QUOTED_SIZE];
    return bad_file(err, "the array holds %s (%s); bool, integers and floats of up to 64 bits can be read",
                    unsupported_kind(kind), quoted(name, descr));
}

static int parse_dict(struct cursor *c, struct header *header, struct error *err)
{
    static const char *const keys[] = {"descr", "fortran_order", "shape", NULL};
    unsigned seen = 0;
    if (!take(c, "{"))
        return malformed(c, err);
    while (!take(c, "}")) {
        struct cursor entry = *c;
        struct text key;
        int index = take_string(c, &key) && take(c, ":") ? text_find(key, keys) : -1, code = 0;
        if (index < 0)
            return malformed(&entry, err);
        if (index == 0)
            code = parse_descr(c, header, err);
        else if (index == 2)
            code = parse_shape(c, &header->type, err);
        else if (!(header->fortran = take(c, "True")) && !take(c, "False"))
            code = malformed(c, err);
        if (code)
            return code;
        seen |= 1U << index;
        take(c, ",");
    }
    for (int i = 0; keys[i]; i++)
        if (!(seen >> i & 1))
            return bad_file(err, "the .npy header is corrupt: it has no '%s'", keys[i]);
    return array_check(&header->type, err);
}

static int parse_header(const struct reading *reading, struct header *header)
{
    if (reading->size < MAGIC_SIZE + 6)
        return bad_file(reading->err, "the .npy file is truncated in its header");
    int version = reading->data[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return bad_file(reading->err, "the .npy file has format %d; formats 1 to 3 can be read", version);
    uint32_t length = 0;
    size_t length_size = version == 1 ? 2 : 4, start = MAGIC_SIZE + 2 + length_size;
    memcpy(&length, reading->data + MAGIC_SIZE + 2, length_size);
    if (length > reading->size - start)
        return bad_file(reading->err, "the .npy file is truncated in its header");
    header->data_offset = start + length;
    const char *text = (const char *)reading->data;
    return parse_dict(&(struct cursor){text + start, text + header->data_offset}, header, reading->err);
}

/* Reverses the order of the axes: one transposition of the first and last for each index into the others. */
static void copy_from_fortran(char *to, const uint8_t *from, const struct array_type *type, size_t item_size)
{
    size_t rows = type->shape[0], columns = type->shape[type->rank - 1];
    size_t planes = array_count(type) / rows / columns;
    for (size_t plane = 0; plane < planes; plane++) {
        size_t rest = plane, reversed = 0;
        for (int axis = type->rank - 2; axis > 0; axis--) {
            reversed = reversed * type->shape[axis] + rest % type->shape[axis];
            rest /= type->shape[axis];
        }
        copy_strided(to + plane * columns * item_size, planes * columns * item_size,
                     from + reversed * rows * item_size, item_size, planes * rows * item_size, rows, columns,
                     item_size);
    }
}

int read_npy(struct reading *reading)
{
    struct header header = {0};
    int code = parse_header(reading, &header);
    if (code)
        return code;
    const struct array_type *type = &header.type;
    size_t count = array_count(type), bytes = count * header.item_size;
    size_t present = reading->size - header.data_offset;
    char shape[SHAPE_TEXT_SIZE];
    if (present < bytes)
        return bad_file(reading->err, "the .npy file is truncated: %s needs %zu bytes, and %zu are there",
                        shape_format(shape, type), bytes, present);
    if (present > bytes)
        note(&reading->out->notes, "%zu bytes after the array ignored", present - bytes);

    bool transposed = header.fortran && type->rank > 1, swapped = header.big_endian && header.item_size > 1;
    bool halves = header.item_size != dtype_size(type->dtype);
    if (count == 0 || !(transposed || swapped || halves)) {
        reading_in_place(reading, type, header.data_offset);
        return 0;
    }
    if ((code = reading_allocate(reading, type)))
        return code;
    if (transposed)
        copy_from_fortran(reading->canvas, reading->data + header.data_offset, type, header.item_size);
    else
        memcpy(reading->canvas, reading->data + header.data_offset, bytes);
    if (swapped)
        swap_bytes(reading->canvas, reading->canvas, count, header.item_size);
    if (halves)
        widen_halves(reading->canvas, reading->canvas, count, DTYPE_F16);
    return 0;
}

void npy_header(const struct array_type *type, struct plain_header *header)
{
    enum { PREFIX_SIZE = MAGIC_SIZE + 4 };
    char *text = header->bytes;
    size_t size = dtype_size(type->dtype), used = PREFIX_SIZE;
    memcpy(text, "\x93NUMPY\x01", MAGIC_SIZE + 2);
    used += sprintf(text + used, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                    size == 1 ? '|' : '<', kind_of(type->dtype), size);
    for (int i = 0; i < type->rank; i++)
        used += sprintf(text + used, "%s%" PRIu64, i ? ", " : "", type->shape[i]);
    used += sprintf(text + used, "%s), }", type->rank == 1 ? "," : "");

    header->size = (used / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT;
    memset(text + used, ' ', header->size - used);
    text[header->size - 1] = '\n';
    uint16_t length = header->size - PREFIX_SIZE;
    memcpy(text + MAGIC_SIZE + 2, &length, sizeof length);
}

int write_npy(struct writing *writing)
{
    struct plain_header header;
    npy_header(writing->type, &header);
    int code = write_bytes(writing, header.bytes, header.size);
    return code ? code : write_bytes(writing, writing->samples, array_bytes(writing->type));
}
