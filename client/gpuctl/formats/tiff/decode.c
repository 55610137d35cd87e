/* A page's samples, from its strips or tiles. */
#include "client/gpuctl/formats/samples.h"
#include "client/gpuctl/formats/tiff/colours.h"
#include "protocol/half.h"

/* Bits are packed from the top of each byte, but libtiff has put whole bytes into this machine's order. */
static uint64_t packed_sample(const uint8_t *row, size_t index, unsigned bits)
{
    uint64_t value = 0;
    if (bits % 8 == 0) {
        memcpy(&value, row + index * (bits / 8), bits / 8);
        return value;
    }
    size_t first = index * bits, end = first + bits;
    for (size_t byte = first / 8; byte * 8 < end; byte++)
        value = value << 8 | row[byte];
    return value >> (-end % 8) & ((UINT64_C(1) << bits) - 1);
}

/* Widens `count` samples to the stored dtype, `step` bytes apart. */
static void unpack_row(const struct tiff_page *page, uint8_t *to, size_t step, const uint8_t *row,
                       size_t count)
{
    enum dtype dtype = page->stored.dtype;
    size_t size = dtype_size(dtype);
    unsigned bits = page->bits;
    if (bits == 8 * size) {
        if (step == size)
            memcpy(to, row, count * size);
        else
            copy_strided(to, step, row, (ptrdiff_t)size, 0, count, 1, size);
    } else if (dtype == DTYPE_U8 && 8 % bits == 0) {
        unsigned mask = (1U << bits) - 1,
                 scale = page->photometric == PHOTOMETRIC_PALETTE ? 1 : UINT8_MAX / mask;
        for (size_t i = 0; i < count; i++)
            to[i * step] = (row[i * bits / 8] >> (8 - bits - i * bits % 8) & mask) * scale;
    } else {
        uint64_t sign = dtype_is_signed(dtype) ? UINT64_C(1) << (bits - 1) : 0;
        for (size_t i = 0; i < count; i++) {
            uint64_t value = packed_sample(row, i, bits), extended = (value ^ sign) - sign;
            if (dtype == DTYPE_F32)
                memcpy(to + i * step, &(float){f32_of_f16(value)}, sizeof(float));
            else
                memcpy(to + i * step, &extended, size);
        }
    }
}

static size_t block_row_bytes(const struct tiff_page *page)
{
    return (page->block_width * (page->planar ? 1 : page->stored.channels) * page->bits + 7) / 8;
}

/* Such a block is not compressed, and libtiff does not know of it. */
static bool copy_shifted(const struct tiff_file *file, const struct tiff_page *page, uint32_t index,
                         uint8_t *buffer, size_t size)
{
    uint64_t offset = TIFFGetStrileOffset(file->tiff, index) + page->shift;
    size_t sample_size = TIFFIsByteSwapped(file->tiff) ? page->bits / 8 : 1;
    if (offset > file->size || size > file->size - offset)
        return false;
    swap_bytes(buffer, file->data + offset, size / sample_size, sample_size);
    return true;
}

static bool decode_block(const struct tiff_file *file, const struct tiff_page *page, uint8_t *buffer,
                         size_t left, size_t top, size_t plane, uint8_t *samples)
{
    TIFF *tiff = file->tiff;
    const struct image *image = &page->stored;
    bool tiled = TIFFIsTiled(tiff);
    size_t rows = image->height - top < page->block_height ? image->height - top : page->block_height;
    size_t columns = image->width - left < page->block_width ? image->width - left : page->block_width;
    size_t row_bytes = block_row_bytes(page);
    uint32_t index = tiled ? TIFFComputeTile(tiff, left, top, 0, plane) : TIFFComputeStrip(tiff, top, plane);
    tmsize_t size = (tmsize_t)((tiled ? page->block_height : rows) * row_bytes);
    if (page->shift ? !copy_shifted(file, page, index, buffer, size)
                    : (tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, index, buffer, size) != size)
        return false;
    size_t sample_size = dtype_size(image->dtype), pixel_size = image_pixel_bytes(image);
    for (size_t y = 0; y < rows; y++)
        unpack_row(page,
                   samples + (top + y) * image_row_bytes(image) + left * pixel_size + plane * sample_size,
                   page->planar ? pixel_size : sample_size, buffer + y * row_bytes,
                   page->planar ? columns : columns * image->channels);
    return true;
}

static int decode_blocks(struct tiff_file *file, const struct tiff_page *page, uint8_t *samples,
                         struct error *err)
{
    const struct image *image = &page->stored;
    uint8_t *buffer = calloc(page->block_height, block_row_bytes(page));
    if (!buffer)
        return out_of_memory(err);
    bool good = true;
    for (size_t plane = 0; good && plane < (page->planar ? image->channels : 1); plane++)
        for (size_t top = 0; good && top < image->height; top += page->block_height)
            for (size_t left = 0; good && left < image->width; left += page->block_width)
                good = decode_block(file, page, buffer, left, top, plane, samples) && !file->problem[0];
    free(buffer);
    return good ? 0 : tiff_corrupt(file, err);
}

static int decode_through_rgba(struct tiff_file *file, const struct tiff_page *page, uint8_t *samples,
                               struct error *err)
{
    const struct image *image = &page->image;
    size_t pixels = image->width * image->height;
    uint32_t *rgba = malloc(pixels * sizeof *rgba);
    if (!rgba)
        return out_of_memory(err);
    /* Asking for the file's own orientation leaves the rows as they are stored. */
    bool good =
        TIFFReadRGBAImageOriented(file->tiff, image->width, image->height, rgba, page->orientation, 1) &&
        !file->problem[0];
    if (good)
        copy_strided(samples, 0, rgba, 0, sizeof *rgba, 1, pixels, 3);
    free(rgba);
    return good ? 0 : tiff_corrupt(file, err);
}

int tiff_page_decode(struct tiff_file *file, const struct tiff_page *page, void *samples, struct error *err)
{
    file->problem[0] = '\0';
    if (page->conversion == BY_LIBTIFF)
        return decode_through_rgba(file, page, samples, err);
    void *stored =
        page->stored.channels == page->image.channels ? samples : calloc(1, image_page_bytes(&page->stored));
    int code = stored ? decode_blocks(file, page, stored, err) : out_of_memory(err);
    if (code == 0)
        code = tiff_convert_colours(file, page, stored, samples, err);
    if (stored != samples)
        free(stored);
    return code;
}
