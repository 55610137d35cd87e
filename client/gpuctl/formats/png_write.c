/* Writes PNG with libdeflate, which libpng cannot use. */
#include "client/gpuctl/formats/png_filter.h"
#include "client/gpuctl/formats/samples.h"

#include <libdeflate.h>

enum {
    COMPRESSION_LEVEL = 1,
    CHUNK_BYTES = 1 << 20,
    TRIAL_BANDS = 4,
    TRIAL_BYTES = 32 << 10, /* of each band */
};

static void store_be32(uint8_t *bytes, uint32_t value)
{
    swap_bytes(bytes, &value, 1, sizeof value);
}

static int write_chunk(struct writing *writing, const char *name, const void *data, size_t size)
{
    uint8_t head[8], checksum[4];
    store_be32(head, size);
    memcpy(head + 4, name, 4);
    store_be32(checksum, libdeflate_crc32(libdeflate_crc32(0, name, 4), data, size));
    int code = write_bytes(writing, head, sizeof head);
    if (code == 0)
        code = write_bytes(writing, data, size);
    return code ? code : write_bytes(writing, checksum, sizeof checksum);
}

/* Returns new memory that holds `reserved` zeros and then a zlib stream, or NULL. */
static uint8_t *deflate_bytes(const void *data, size_t size, size_t reserved, size_t *total)
{
    struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!deflater)
        return NULL;
    size_t bound = libdeflate_zlib_compress_bound(deflater, size);
    uint8_t *stream = allocate_bulk(reserved + bound);
    if (stream) {
        memset(stream, 0, reserved);
        *total = reserved + libdeflate_zlib_compress(deflater, data, size, stream + reserved, bound);
    }
    libdeflate_free_compressor(deflater);
    return stream;
}

static int write_header(struct writing *writing)
{
    static const uint8_t colour_types[] = {0, 4, 2, 6}; /* by channels */
    const struct image *image = &writing->image;
    uint8_t header[13] = {[8] = 8 * dtype_size(image->dtype), [9] = colour_types[image->channels - 1]};
    store_be32(header, image->width);
    store_be32(header + 4, image->height);
    int code = write_bytes(writing, "\x89PNG\r\n\x1a\n", 8);
    return code ? code : write_chunk(writing, "IHDR", header, sizeof header);
}

static int write_profile(struct writing *writing)
{
    static const char name[] = "ICC profile";
    size_t size;
    uint8_t *chunk =
        deflate_bytes(writing->metadata.profile.data, writing->metadata.profile.size, sizeof name + 1, &size);
    if (!chunk)
        return out_of_memory(writing->err);
    memcpy(chunk, name, sizeof name);
    writing->carried |= METADATA_PROFILE;
    int code = write_chunk(writing, "iCCP", chunk, size);
    free(chunk);
    return code;
}

static int write_metadata(struct writing *writing)
{
    const struct metadata *metadata = &writing->metadata;
    writing->carried |= METADATA_GAMMA;
    int code = write_bytes(writing, metadata->gamma.data, metadata->gamma.size);
    if (code == 0 && metadata->profile.data)
        code = write_profile(writing);
    uint32_t per_metre[2];
    if (code || !resolution_in_whole_numbers(metadata->resolution, 1, INT32_MAX, per_metre))
        return code;
    uint8_t chunk[9] = {[8] = metadata->resolution.metres > 0};
    swap_bytes(chunk, per_metre, 2, sizeof *per_metre);
    writing->carried |= METADATA_RESOLUTION;
    return write_chunk(writing, "pHYs", chunk, sizeof chunk);
}

/* `spare` has room for two rows. */
static void filter_rows(const struct writing *writing, enum row_filter filter, size_t first, size_t count,
                        uint8_t *filtered, uint8_t *spare)
{
    size_t size = image_row_bytes(&writing->image);
    const uint8_t *above = memset(spare + size, 0, size);
    for (size_t y = first ? first - 1 : 0, turn = 0; y < first + count; y++, turn ^= 1) {
        const uint8_t *row = (const uint8_t *)writing->samples + y * size;
        if (writing->image.dtype == DTYPE_U16) {
            swap_bytes(spare + turn * size, row, size / 2, 2);
            row = spare + turn * size;
        }
        if (y >= first)
            filter_row(filtered + (y - first) * (size + 1), filter, row, above, size,
                       image_pixel_bytes(&writing->image));
        above = row;
    }
}

/* Compresses a few bands with each filter. The usual sum of residues misjudges drawings and smooth pictures.
 */
static enum row_filter best_filter(const struct writing *writing, uint8_t *filtered, uint8_t *spare)
{
    size_t height = writing->image.height, size = image_row_bytes(&writing->image) + 1;
    size_t bands = height < TRIAL_BANDS ? height : TRIAL_BANDS, spacing = height / bands;
    size_t rows = TRIAL_BYTES / size + 1 < spacing ? TRIAL_BYTES / size + 1 : spacing;
    size_t least = SIZE_MAX;
    enum row_filter best = FILTER_UP;
    for (enum row_filter filter = FILTER_NONE; filter < FILTER_COUNT; filter++) {
        for (size_t band = 0; band < bands; band++)
            filter_rows(writing, filter, band * spacing + (spacing - rows) / 2, rows,
                        filtered + band * rows * size, spare);
        size_t compressed = SIZE_MAX;
        free(deflate_bytes(filtered, bands * rows * size, 0, &compressed));
        if (compressed < least) {
            least = compressed;
            best = filter;
        }
    }
    return best;
}

static int write_samples(struct writing *writing)
{
    size_t row_bytes = image_row_bytes(&writing->image), size = writing->image.height * (row_bytes + 1);
    uint8_t *filtered = allocate_bulk(size), *spare = malloc(2 * row_bytes), *stream = NULL;
    if (filtered && spare) {
        filter_rows(writing, best_filter(writing, filtered, spare), 0, writing->image.height, filtered,
                    spare);
        stream = deflate_bytes(filtered, size, 0, &size);
    }
    free(spare);
    free(filtered);
    int code = stream ? 0 : out_of_memory(writing->err);
    for (size_t at = 0; at < size && code == 0; at += CHUNK_BYTES)
        code = write_chunk(writing, "IDAT", stream + at, size - at < CHUNK_BYTES ? size - at : CHUNK_BYTES);
    free(stream);
    return code;
}

int write_png(struct writing *writing)
{
    int code = write_header(writing);
    if (code == 0)
        code = write_metadata(writing);
    if (code == 0)
        code = write_samples(writing);
    return code ? code : write_chunk(writing, "IEND", "", 0);
}
