/* Reads PNG. libpng handles every kind; plain 8- and 16-bit files take a faster way through libdeflate. */
#include "client/gpuctl/formats/exif.h"
#include "client/gpuctl/formats/palette.h"
#include "client/gpuctl/formats/png_filter.h"
#include "client/gpuctl/formats/samples.h"

#include <libdeflate.h>
#include <png.h>

enum {
    SIGNATURE_SIZE = 8,
    CHUNK_OVERHEAD = 12, /* length, name, checksum */
};

/* What a walk over the chunks finds, wherever they lie. */
struct chunks {
    int orientation;
    bool animated;
    bool has_odd_gamma; /* unlike sRGB, by gAMA or cHRM, which sRGB and iCCP override */
    bool has_colour_space;
    size_t first_data, data_bytes; /* the first IDAT's offset, and the contents of all */
};

struct decoder {
    struct reading *reading;
    struct chunks chunks;
    size_t position;
    png_structp png;
    png_infop info;
};

static bool chunk_is(const uint8_t *chunk, const char *name)
{
    return memcmp(chunk + 4, name, 4) == 0;
}

static bool has_good_checksum(const uint8_t *chunk)
{
    size_t length = load_be32(chunk);
    return libdeflate_crc32(0, chunk + 4, length + 4) == load_be32(chunk + 8 + length);
}

/* Whether a number in 100,000ths is about `expected`. */
static bool is_near(const uint8_t *number, int64_t expected)
{
    return llabs(load_be32(number) - expected) <= expected / 50;
}

/* False if memory ran out. */
static bool read_colour_chunk(const uint8_t *chunk, struct chunks *chunks, struct metadata *metadata)
{
    enum { MOST_BYTES = 100 }; /* one of each kind */
    const uint8_t *data = chunk + 8;
    size_t length = load_be32(chunk);
    if (metadata->gamma.size + length > MOST_BYTES || !has_good_checksum(chunk))
        return true;
    if (chunk_is(chunk, "gAMA") && length == 4)
        chunks->has_odd_gamma |= !is_near(data, 45455);
    else if (chunk_is(chunk, "cHRM") && length == 32) /* the x of white, red and green */
        chunks->has_odd_gamma |=
            !is_near(data, 31270) || !is_near(data + 8, 64000) || !is_near(data + 16, 30000);
    else if (chunk_is(chunk, "cICP") && length == 4)
        metadata->kinds |= METADATA_GAMMA;
    else if (!chunk_is(chunk, "sRGB"))
        return true;
    return blob_append(&metadata->gamma, chunk, CHUNK_OVERHEAD + length);
}

static void read_metadata_chunk(const uint8_t *chunk, struct chunks *chunks, struct metadata *metadata)
{
    static const char xmp[] = "XML:com.adobe.xmp";
    const uint8_t *data = chunk + 8;
    size_t length = load_be32(chunk);
    if (chunk_is(chunk, "eXIf"))
        chunks->orientation = exif_read(metadata, data, length);
    if (chunk_is(chunk, "pHYs") && length == 9 && has_good_checksum(chunk))
        metadata_set_resolution(metadata,
                                (struct resolution){load_be32(data), load_be32(data + 4), data[8] == 1});
    if (chunk_is(chunk, "sCAL") || chunk_is(chunk, "pCAL"))
        metadata->kinds |= METADATA_CALIBRATION;
    if (chunk_is(chunk, "tEXt") || chunk_is(chunk, "zTXt") || chunk_is(chunk, "iTXt"))
        metadata->kinds |=
            length >= sizeof xmp && memcmp(data, xmp, sizeof xmp) == 0 ? METADATA_XMP : METADATA_COMMENTS;
    chunks->has_colour_space |= chunk_is(chunk, "sRGB") || chunk_is(chunk, "iCCP");
    chunks->animated |= chunk_is(chunk, "acTL");
}

static int walk_chunks(const struct reading *reading, struct chunks *chunks)
{
    struct metadata *metadata = &reading->out->origin.metadata;
    for (size_t at = SIGNATURE_SIZE; reading->size - at >= CHUNK_OVERHEAD;) {
        const uint8_t *chunk = reading->data + at;
        size_t length = load_be32(chunk);
        if (length > reading->size - at - CHUNK_OVERHEAD)
            break;
        if (chunk_is(chunk, "IEND")) {
            metadata->kinds |= chunks->has_odd_gamma && !chunks->has_colour_space ? METADATA_GAMMA : 0;
            return 0;
        }
        if (chunk_is(chunk, "IDAT")) {
            chunks->first_data = chunks->first_data ? chunks->first_data : at;
            chunks->data_bytes += length;
        } else {
            read_metadata_chunk(chunk, chunks, metadata);
            if (!read_colour_chunk(chunk, chunks, metadata))
                return out_of_memory(reading->err);
        }
        at += CHUNK_OVERHEAD + length;
    }
    return bad_file(reading->err, "the PNG file is truncated");
}

/* Inflates the first run of IDAT chunks, and sets `*size` to how much they held, or to 0 if they are damaged
 * in a way that is left for libpng to name. That would inflate any amount of surplus before refusing it. */
static int inflate_rows(const struct decoder *decoder, uint8_t *filtered, size_t *size)
{
    struct error *err = decoder->reading->err;
    uint8_t *joined = allocate_bulk(decoder->chunks.data_bytes);
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    int code = filtered && joined && inflater ? 0 : out_of_memory(err);
    size_t used = 0;
    for (const uint8_t *chunk = decoder->reading->data + decoder->chunks.first_data;
         code == 0 && chunk_is(chunk, "IDAT");) {
        size_t length = load_be32(chunk);
        if (!has_good_checksum(chunk))
            code = bad_file(err, "the PNG file is corrupt: IDAT: CRC error");
        memcpy(joined + used, chunk + 8, length);
        used += length;
        chunk += CHUNK_OVERHEAD + length;
    }
    if (code == 0) {
        enum libdeflate_result result =
            libdeflate_zlib_decompress(inflater, joined, used, filtered, *size, size);
        if (result == LIBDEFLATE_INSUFFICIENT_SPACE)
            code = bad_file(err, "the PNG file is corrupt: it has more samples than its size takes");
        if (result != LIBDEFLATE_SUCCESS || used != decoder->chunks.data_bytes)
            *size = 0;
    }
    libdeflate_free_decompressor(inflater);
    free(joined);
    return code;
}

/* False if anything is amiss; libpng then judges the file. */
static bool unfilter_rows(const struct image *image, uint8_t *filtered, uint8_t *samples)
{
    size_t row_bytes = image_row_bytes(image);
    uint8_t *zeros = calloc(row_bytes, 1);
    bool good = zeros != NULL;
    for (size_t y = 0; good && y < image->height; y++) {
        uint8_t *row = samples + y * row_bytes;
        good = unfilter_row(row, filtered + y * (row_bytes + 1), y ? row - row_bytes : zeros, row_bytes,
                            image_pixel_bytes(image));
    }
    if (good && image->dtype == DTYPE_U16)
        swap_bytes(samples, samples, image_page_bytes(image) / 2, 2);
    free(zeros);
    return good;
}

static void expand_palette(const struct decoder *decoder, const struct image *image)
{
    struct palette palette = {0};
    png_colorp colours = NULL;
    png_bytep alphas = NULL;
    int colour_count = 0, alpha_count = 0;
    png_get_PLTE(decoder->png, decoder->info, &colours, &colour_count);
    png_get_tRNS(decoder->png, decoder->info, &alphas, &alpha_count, NULL);
    for (int i = 0; i < colour_count; i++)
        memcpy(palette.colours[i], (uint8_t[]){colours[i].red, colours[i].green, colours[i].blue}, 3);
    for (int i = 0; i < alpha_count; i++)
        palette.transparency[i] = UINT8_MAX - alphas[i];
    palette_expand(&palette, image, decoder->reading->canvas);
}

/* Checks the amount of data, and decodes it too unless it is interlaced, packed, or has a transparent colour.
 */
static int try_plain(const struct decoder *decoder, const struct image *image, bool *is_done)
{
    enum { PASSES = 7 }; /* each of which may add a filter's byte and a part of one to a row */
    size_t row_bytes = png_get_rowbytes(decoder->png, decoder->info);
    bool interlaced = png_get_interlace_type(decoder->png, decoder->info) != PNG_INTERLACE_NONE;
    size_t expected = image->height * (row_bytes + (interlaced ? 2 * PASSES : 1)), size = expected;
    struct image stored = *image;
    if (decoder->reading->has_palette)
        stored.channels = 1;
    uint8_t *filtered = allocate_bulk(size);
    int code = inflate_rows(decoder, filtered, &size);
    *is_done = code == 0 && !interlaced && size == expected &&
               png_get_bit_depth(decoder->png, decoder->info) >= 8 && row_bytes == image_row_bytes(&stored) &&
               unfilter_rows(&stored, filtered, decoder->reading->canvas);
    if (*is_done && stored.channels != image->channels)
        expand_palette(decoder, image);
    free(filtered);
    return code;
}

static void on_error(png_structp png, png_const_charp message)
{
    struct decoder *decoder = png_get_error_ptr(png);
    (void)bad_file(decoder->reading->err, "the PNG file is corrupt: %s", message);
    png_longjmp(png, 1);
}

/* Warnings are about metadata, which is then left out. */
static void on_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static void on_read(png_structp png, png_bytep bytes, size_t size)
{
    struct decoder *decoder = png_get_io_ptr(png);
    if (size > decoder->reading->size - decoder->position)
        png_error(png, "it ends early");
    memcpy(bytes, decoder->reading->data + decoder->position, size);
    decoder->position += size;
}

static int decode(struct decoder *decoder)
{
    struct reading *reading = decoder->reading;
    png_structp png = decoder->png;
    png_infop info = decoder->info;
    png_set_read_fn(png, decoder, on_read);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, (png_const_bytep) "zTXt\0iTXt", 2);
    png_read_info(png, info);

    int depth = png_get_bit_depth(png, info);
    reading->has_palette = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE;
    bool as_indices = reading->has_palette && reading->options->palette_indices;
    bool has_key = png_get_valid(png, info, PNG_INFO_tRNS);
    struct image image = {depth == 16 ? DTYPE_U16 : DTYPE_U8, 1, png_get_image_height(png, info),
                          png_get_image_width(png, info),
                          as_indices ? 1
                                     : (reading->has_palette ? 3 : png_get_channels(png, info)) + has_key};
    int code = reading_check_pixels(reading, &image);
    if (code)
        return code;
    if (decoder->chunks.data_bytes <= image.height * png_get_rowbytes(png, info) / DEFLATE_BEST_RATIO)
        return too_few_bytes(reading->err, FORMAT_PNG, decoder->chunks.data_bytes, &image);

    png_charp name;
    png_bytep profile;
    png_uint_32 profile_size;
    int method;
    if (png_get_iCCP(png, info, &name, &method, &profile, &profile_size))
        code = reading_keep_profile(reading, profile, profile_size);
    if (code || (code = reading_allocate_image(reading, &image, decoder->chunks.orientation)))
        return code;
    bool is_done;
    if ((code = try_plain(decoder, &image, &is_done)) || is_done)
        return code;

    (as_indices ? png_set_packing : png_set_expand)(png);
    png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    if (png_get_rowbytes(png, info) != image_row_bytes(&image))
        png_error(png, "its transparency does not suit its colours");
    png_set_benign_errors(png, 0); /* from here on they are about the samples */
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < image.height; y++)
            png_read_row(png, (uint8_t *)reading->canvas + y * image_row_bytes(&image), NULL);
    png_set_benign_errors(png, 1);
    png_read_end(png, NULL);
    return 0;
}

static int decode_or_catch(struct decoder *decoder)
{
    if (setjmp(png_jmpbuf(decoder->png)))
        return ERR_IO;
    return decode(decoder);
}

int read_png(struct reading *reading)
{
    struct decoder decoder = {.reading = reading};
    int code = walk_chunks(reading, &decoder.chunks);
    if (code)
        return code;
    if (decoder.chunks.animated)
        note(&reading->out->notes, ANIMATION_NOTE);
    decoder.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &decoder, on_error, on_warning);
    decoder.info = png_create_info_struct(decoder.png);
    code = decoder.info ? decode_or_catch(&decoder) : out_of_memory(reading->err);
    png_destroy_read_struct(&decoder.png, &decoder.info, NULL);
    return code;
}
