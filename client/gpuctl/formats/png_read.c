/* Reads PNG. libpng handles every kind; plain 8- and 16-bit files take a faster way through libdeflate. */
#include "client/gpuctl/formats/exif.h"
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

static int walk_chunks(const struct reading *reading, struct chunks *chunks)
{
    for (size_t at = SIGNATURE_SIZE; reading->size - at >= CHUNK_OVERHEAD;) {
        const uint8_t *chunk = reading->data + at;
        size_t length = load_be32(chunk);
        if (length > reading->size - at - CHUNK_OVERHEAD)
            break;
        if (chunk_is(chunk, "IEND"))
            return 0;
        if (chunk_is(chunk, "IDAT")) {
            chunks->first_data = chunks->first_data ? chunks->first_data : at;
            chunks->data_bytes += length;
        }
        if (chunk_is(chunk, "eXIf"))
            chunks->orientation = exif_orientation(chunk + 8, length);
        chunks->animated |= chunk_is(chunk, "acTL");
        at += CHUNK_OVERHEAD + length;
    }
    return bad_file(reading->err, "the PNG file is truncated");
}

/* False if a checksum is wrong or the chunks are not all in a row. */
static bool join_data(const struct decoder *decoder, uint8_t *joined)
{
    size_t used = 0;
    for (const uint8_t *chunk = decoder->reading->data + decoder->chunks.first_data;
         chunk_is(chunk, "IDAT");) {
        size_t length = load_be32(chunk);
        if (libdeflate_crc32(0, chunk + 4, length + 4) != load_be32(chunk + 8 + length))
            return false;
        memcpy(joined + used, chunk + 8, length);
        used += length;
        chunk += CHUNK_OVERHEAD + length;
    }
    return used == decoder->chunks.data_bytes;
}

/* False if anything is amiss; libpng then judges the file. */
static bool decode_plain(const struct decoder *decoder, const struct image *image, uint8_t *samples)
{
    size_t row_bytes = image_row_bytes(image), filtered_bytes = image->height * (row_bytes + 1);
    uint8_t *joined = allocate_bulk(decoder->chunks.data_bytes), *filtered = allocate_bulk(filtered_bytes);
    uint8_t *zeros = calloc(row_bytes, 1);
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool good = joined && filtered && zeros && inflater && join_data(decoder, joined) &&
                libdeflate_zlib_decompress(inflater, joined, decoder->chunks.data_bytes, filtered,
                                           filtered_bytes, NULL) == LIBDEFLATE_SUCCESS;
    for (size_t y = 0; good && y < image->height; y++) {
        uint8_t *row = samples + y * row_bytes;
        good = unfilter_row(row, filtered + y * (row_bytes + 1), y ? row - row_bytes : zeros, row_bytes,
                            image_pixel_bytes(image));
    }
    if (good && image->dtype == DTYPE_U16)
        swap_bytes(samples, samples, image_page_bytes(image) / 2, 2);
    libdeflate_free_decompressor(inflater);
    free(zeros);
    free(filtered);
    free(joined);
    return good;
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
    bool has_palette = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE;
    bool has_key = png_get_valid(png, info, PNG_INFO_tRNS);
    struct image image = {depth == 16 ? DTYPE_U16 : DTYPE_U8, 1, png_get_image_height(png, info),
                          png_get_image_width(png, info),
                          (has_palette ? 3 : png_get_channels(png, info)) + has_key};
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
    if (depth >= 8 && !has_palette && !has_key && png_get_interlace_type(png, info) == PNG_INTERLACE_NONE &&
        decode_plain(decoder, &image, reading->canvas))
        return 0;

    png_set_expand(png);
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
        note(&reading->out->notes, "only the first frame of the animation read");
    decoder.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &decoder, on_error, on_warning);
    decoder.info = png_create_info_struct(decoder.png);
    code = decoder.info ? decode_or_catch(&decoder) : out_of_memory(reading->err);
    png_destroy_read_struct(&decoder.png, &decoder.info, NULL);
    return code;
}
