/* Telling a file's format, and the steps that every reader shares. */
#include "client/gpuctl/formats/samples.h"

#include <ctype.h>

struct signature {
    size_t offset, size;
    const char *bytes;
    enum file_format format;
    const char *refusal; /* for a format that is known but not read */
};

#define AT(offset, bytes) offset, sizeof bytes - 1, bytes
#define CONVERT_IMAGE " image; convert it to PNG, JPEG, TIFF, WebP or PNM"

static const struct signature signatures[] = {
    {AT(0, "\x89PNG\r\n\x1a\n"), FORMAT_PNG, NULL},
    {AT(0, "\xff\xd8\xff"), FORMAT_JPEG, NULL},
    {AT(0, "II*\0"), FORMAT_TIFF, NULL},
    {AT(0, "MM\0*"), FORMAT_TIFF, NULL},
    {AT(0, "II+\0\x08\0"), FORMAT_TIFF, NULL},
    {AT(0, "MM\0+\0\x08"), FORMAT_TIFF, NULL},
    {AT(8, "WEBPVP8"), FORMAT_WEBP, NULL},
    {AT(0, "\x93NUMPY"), FORMAT_NPY, NULL},
    {AT(0, "GIF87a"), .refusal = "a GIF" CONVERT_IMAGE},
    {AT(0, "GIF89a"), .refusal = "a GIF" CONVERT_IMAGE},
    {AT(4, "ftyphei"), .refusal = "a HEIC" CONVERT_IMAGE},
    {AT(4, "ftypmif1"), .refusal = "a HEIF" CONVERT_IMAGE},
    {AT(4, "ftypavi"), .refusal = "an AVIF" CONVERT_IMAGE},
    {AT(4, "JXL \r\n"), .refusal = "a JPEG XL" CONVERT_IMAGE},
    {AT(4, "jP  \r\n"), .refusal = "a JPEG 2000" CONVERT_IMAGE},
    {AT(0, "v/1\x01"), .refusal = "an OpenEXR image; convert it to TIFF or PFM"},
    {AT(0, "%PDF-"), .refusal = "a PDF document; export its pages as PNG or TIFF"},
    {AT(0, "PK\x03\x04"),
     .refusal = "a zip archive (as .npz and .xlsx are); unpack it, or save it as .npy or CSV"},
    {AT(0, "\x1f\x8b\x08"), .refusal = "compressed with gzip; pipe it through zcat"},
    {AT(0, "\x89HDF\r\n"), .refusal = "an HDF5 file; save the array as .npy"},
};

static const struct signature bitmap = {.refusal = "a BMP" CONVERT_IMAGE};

static const struct signature *find_signature(const struct reading *reading)
{
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
        const struct signature *s = &signatures[i];
        if (reading->size >= s->offset + s->size && memcmp(reading->data + s->offset, s->bytes, s->size) == 0)
            return s;
    }
    if (reading->size >= 10 && memcmp(reading->data, "BM", 2) == 0 && load_be32(reading->data + 6) == 0 &&
        __builtin_bswap32(load_be32(reading->data + 2)) == reading->size)
        return &bitmap;
    return NULL;
}

/* "P1" could also head a column of text, so the next word must fit too. */
static bool starts_as_pnm(const uint8_t *data, size_t size)
{
    if (size < 4 || data[0] != 'P' || !data[1] || !strchr("1234567fF", data[1]))
        return false;
    size_t at = 2;
    while (at < size && isspace(data[at]))
        at++;
    if (at == size || data[at] == '#')
        return at < size;
    return at > 2 && (data[1] == '7' ? isupper(data[at]) : isdigit(data[at]));
}

static bool format_from_name(const char *name, enum file_format *format)
{
    const char *dot = name ? strrchr(name, '.') : NULL;
    return dot && format_from_extension(dot + 1, format);
}

static int (*const readers[FORMAT_COUNT])(struct reading *) = {
    [FORMAT_RAW] = read_raw,   [FORMAT_NPY] = read_npy,   [FORMAT_TEXT] = read_text, [FORMAT_PNG] = read_png,
    [FORMAT_JPEG] = read_jpeg, [FORMAT_TIFF] = read_tiff, [FORMAT_WEBP] = read_webp, [FORMAT_PNM] = read_pnm,
};

static int read_as(struct reading *reading, enum file_format format)
{
    reading->out->origin = (struct origin){.format = format, .is_image = format_is_image(format)};
    return readers[format](reading);
}

/* If the file fails as `format` with the code `doubt`, it gets a second try as `otherwise`, unless that is
 * FORMAT_COUNT. The first error stands. */
static int read_as_either(struct reading *reading, enum file_format format, int doubt,
                          enum file_format otherwise)
{
    int code = read_as(reading, format);
    if (code != doubt || otherwise == FORMAT_COUNT || reading->canvas)
        return code;
    decoded_release(reading->out);
    struct decoded first = *reading->out;
    struct error first_error = *reading->err;
    *reading->out = (struct decoded){0};
    if (read_as(reading, otherwise) == 0)
        return 0;
    *reading->out = first;
    *reading->err = first_error;
    return code;
}

static int read_any(struct reading *reading)
{
    const struct read_options *options = reading->options;
    enum file_format named = FORMAT_COUNT;
    bool has_name = format_from_name(reading->name, &named);
    bool raw_options = options->width || options->raw_format || options->offset || options->stride;
    bool said_raw = has_name ? named == FORMAT_RAW : raw_options;
    if (reading->size == 0 && !(said_raw && options->raw_format))
        return bad_file(reading->err, "the file is empty");

    const struct signature *signature = find_signature(reading);
    /* A signature of a few bytes can also be the chance start of samples or text. */
    enum file_format stated = said_raw ? FORMAT_RAW : format_is_text(named) ? FORMAT_TEXT : FORMAT_COUNT;
    if (signature && !signature->refusal)
        return read_as_either(reading, signature->format, ERR_IO,
                              said_raw && signature->size <= 4 ? FORMAT_RAW : FORMAT_COUNT);
    if (starts_as_pnm(reading->data, reading->size))
        return read_as_either(reading, FORMAT_PNM, ERR_IO, stated);
    if (signature && !raw_options)
        return bad_file(reading->err, "the file is %s", signature->refusal);

    bool may_be_text = !(said_raw && raw_options) && looks_like_text(reading->data, reading->size);
    if (said_raw)
        return read_as_either(reading, FORMAT_RAW, ERR_BAD_REQUEST, may_be_text ? FORMAT_TEXT : FORMAT_COUNT);
    if (may_be_text) {
        int code = read_as(reading, FORMAT_TEXT);
        if (code != ERR_IO || !has_name || format_is_text(named))
            return code;
    } else if (!has_name || raw_options) {
        return read_as(reading, FORMAT_RAW);
    }
    return bad_file(reading->err,
                    "the content is not %s, nor any other known format; for raw samples give --format",
                    format_name(named));
}

int format_read(const struct file_bytes *file, const struct read_options *options,
                const struct sample_allocator *allocator, struct decoded *out, struct error *err)
{
    *out = (struct decoded){0};
    struct reading reading = {.name = file->name,
                              .data = file->data,
                              .size = file->size,
                              .options = options,
                              .allocator = allocator,
                              .out = out,
                              .err = err};
    int code = format_check_options(options, err);
    if (code == 0)
        code = read_any(&reading);
    if (reading.orientation > 1) {
        void *stored = reading.canvas;
        struct image upright = image_upright(&reading.stored, reading.orientation);
        struct array_type type = array_of_image(&upright);
        if (code == 0)
            code = reading_allocate(&reading, &type);
        if (code == 0)
            copy_upright(reading.canvas, stored, &reading.stored, reading.orientation);
        free(stored);
    }
    struct image image;
    out->origin.has_alpha =
        out->origin.is_image && image_of_array(&out->type, &image) && image_has_alpha(&image);
    out->origin.dtype = out->type.dtype;
    if (out->origin.full_scale == 0)
        out->origin.full_scale = dtype_full_scale(out->type.dtype);
    return code;
}

void decoded_release(struct decoded *decoded)
{
    free(decoded->origin.profile);
    decoded->origin.profile = NULL;
    decoded->origin.profile_size = 0;
}

int reading_allocate(struct reading *reading, const struct array_type *type)
{
    int code = array_check(type, reading->err);
    if (code)
        return code;
    size_t bytes = array_bytes(type);
    reading->canvas =
        reading->allocator->allocate(reading->allocator->context, bytes ? bytes : 1, reading->err);
    if (!reading->canvas)
        return reading->err->code ? (int)reading->err->code : ERR_NO_MEMORY;
    reading->out->type = *type;
    reading->out->samples = reading->canvas;
    return 0;
}

int reading_allocate_image(struct reading *reading, const struct image *image, int orientation)
{
    struct array_type type = array_of_image(image);
    if (orientation <= 1)
        return reading_allocate(reading, &type);
    reading->stored = *image;
    reading->orientation = orientation;
    reading->canvas = allocate_bulk(image_page_bytes(image));
    return reading->canvas ? 0 : out_of_memory(reading->err);
}

void reading_in_place(struct reading *reading, const struct array_type *type, size_t offset)
{
    reading->out->type = *type;
    reading->out->samples = reading->size ? reading->data + offset : reading->data;
    reading->out->in_place = true;
    reading->out->offset = offset;
}

int reading_check_pixels(struct reading *reading, const struct image *image)
{
    uint64_t limit = reading->options->max_pixels ? reading->options->max_pixels : DEFAULT_MAX_PIXELS;
    /* Every four channels count as a pixel. */
    uint64_t layers = image->pages * ((image->channels + 3) / 4);
    double pixels = (double)image->width * (double)image->height * (double)layers;
    if (pixels > (double)limit)
        return error_set(reading->err, ERR_TOO_LARGE,
                         "the %" PRIu64 "x%" PRIu64 " image has %.0f pixels%s, over the limit of %" PRIu64
                         "; --max-pixels raises it",
                         image->width, image->height, pixels, layers > 1 ? " in all" : "", limit);
    struct array_type type = array_of_image(image);
    return array_check(&type, reading->err);
}

int too_few_bytes(struct error *err, enum file_format format, size_t bytes, const struct image *image)
{
    return bad_file(err, "the %s file is truncated: %zu bytes cannot hold %" PRIu64 "x%" PRIu64 " pixels",
                    format_name(format), bytes, image->width, image->height);
}

int reading_keep_profile(struct reading *reading, const void *profile, size_t size)
{
    struct origin *origin = &reading->out->origin;
    if (size == 0)
        return 0;
    uint8_t *longer = realloc(origin->profile, origin->profile_size + size);
    if (!longer)
        return out_of_memory(reading->err);
    memcpy(longer + origin->profile_size, profile, size);
    origin->profile = longer;
    origin->profile_size += size;
    return 0;
}
