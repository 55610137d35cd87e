#include "client/gpuctl/formats/tiff_page.h"

#include "client/gpuctl/formats/samples.h"

int tiff_corrupt(const struct tiff_file *file, struct error *err)
{
    return bad_file(err, "the TIFF file is truncated or corrupt%s%s", file->problem[0] ? ": " : "",
                    file->problem);
}

static uint16_t short_field(TIFF *tiff, uint32_t tag, uint16_t otherwise)
{
    uint16_t value;
    return TIFFGetField(tiff, tag, &value) ? value : otherwise;
}

static int choose_dtype(struct tiff_page *page, uint16_t sample_format, struct error *err)
{
    unsigned bits = page->bits;
    bool is_float = sample_format == SAMPLEFORMAT_IEEEFP, is_signed = sample_format == SAMPLEFORMAT_INT;
    if (sample_format == SAMPLEFORMAT_COMPLEXINT || sample_format == SAMPLEFORMAT_COMPLEXIEEEFP)
        return bad_file(err, "the TIFF file holds complex numbers; integers and floats can be read");
    if (is_float ? bits != 16 && bits != 32 && bits != 64 : bits == 0 || (bits > 32 && bits != 64))
        return bad_file(err,
                        "the TIFF file has %u-bit %s; integers of 1 to 32 or 64 bits and floats of 16, 32 or "
                        "64 can be read",
                        bits, is_float ? "floats" : "integers");
    enum dtype integer = bits <= 8 ? DTYPE_U8 : bits <= 16 ? DTYPE_U16 : bits <= 32 ? DTYPE_U32 : DTYPE_U64;
    page->stored.dtype = is_float ? (bits == 64 ? DTYPE_F64 : DTYPE_F32) : integer + is_signed;
    bool expanded = bits == 1 || bits == 2 || bits == 4;
    if (!is_float && !is_signed && !expanded && bits < 8 * dtype_size(integer))
        page->full_scale = (1U << bits) - 1;
    return 0;
}

static int choose_colours(TIFF *tiff, struct tiff_page *page, struct error *err)
{
    enum dtype dtype = page->stored.dtype;
    uint64_t channels = page->stored.channels;
    char reason[1024];
    page->image = page->stored;
    if (page->photometric == PHOTOMETRIC_YCBCR && page->compression == COMPRESSION_JPEG && !page->planar) {
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
        page->photometric = PHOTOMETRIC_RGB;
    }
    bool is_unsigned = dtype == DTYPE_U8 || dtype == DTYPE_U16;
    if (page->photometric == PHOTOMETRIC_PALETTE && is_unsigned && channels <= 2) {
        page->image.dtype = DTYPE_U8;
        page->image.channels += 2;
        page->full_scale = 0;
    } else if (page->photometric == PHOTOMETRIC_SEPARATED && is_unsigned &&
               (channels == 4 || channels == 5)) {
        page->image.channels -= 1;
    } else if (page->photometric > PHOTOMETRIC_RGB && page->photometric != PHOTOMETRIC_MASK) {
        if (!TIFFRGBAImageOK(tiff, reason))
            return bad_file(err, "the TIFF file's colours cannot be read: %s", reason);
        page->through_rgba = true;
        page->image.dtype = DTYPE_U8;
        page->image.channels = 3;
        page->full_scale = 0;
    }
    return 0;
}

static uint32_t count_blocks(TIFF *tiff)
{
    return TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
}

static int check_extents(struct tiff_file *file, struct error *err)
{
    TIFF *tiff = file->tiff;
    uint32_t blocks = count_blocks(tiff);
    for (uint32_t i = 0; i < blocks; i++) {
        uint64_t offset = TIFFGetStrileOffset(tiff, i), size = TIFFGetStrileByteCount(tiff, i);
        if (size == 0 || offset > file->size || size > file->size - offset)
            return bad_file(err, "the TIFF file is truncated: %s %" PRIu32 " of %" PRIu32 " is missing",
                            TIFFIsTiled(tiff) ? "tile" : "strip", i + 1, blocks);
    }
    return 0;
}

/* The most bytes of samples that a byte of the file can stand for; 0 if there is no such bound. */
static unsigned best_ratio(uint16_t compression)
{
    switch (compression) {
    case COMPRESSION_NONE:
        return 1;
    case COMPRESSION_PACKBITS:
        return 64;
    case COMPRESSION_DEFLATE:
    case COMPRESSION_ADOBE_DEFLATE:
        return DEFLATE_BEST_RATIO;
    case COMPRESSION_LZW:
        return 4096;
    default:
        return 0;
    }
}

int tiff_page_check_plausible(struct tiff_file *file, const struct tiff_page *page, struct error *err)
{
    TIFF *tiff = file->tiff;
    uint32_t blocks = count_blocks(tiff);
    double present = 0, ratio = best_ratio(page->compression);
    for (uint32_t i = 0; i < blocks; i++)
        present += (double)TIFFGetStrileByteCount(tiff, i);
    /* One channel only, as the others may be subsampled. */
    if (ratio > 0 &&
        present * ratio * 8 < (double)page->stored.width * (double)page->stored.height * page->bits)
        return too_few_bytes(err, FORMAT_TIFF, (size_t)present, &page->stored);
    return 0;
}

int tiff_page_describe(struct tiff_file *file, struct tiff_page *page, struct error *err)
{
    TIFF *tiff = file->tiff;
    uint32_t width = 0, height = 0, depth = 1;
    uint16_t channels = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1), extra_count = 0, *extras = NULL;
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
    TIFFGetField(tiff, TIFFTAG_IMAGEDEPTH, &depth);
    TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    *page = (struct tiff_page){
        .stored = {.pages = 1, .height = height, .width = width, .channels = channels},
        .bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE, 1),
        .photometric = short_field(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK),
        .orientation = short_field(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT),
        .compression = short_field(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE),
        .planar = channels > 1 && short_field(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE,
        .premultiplied = extra_count > 0 && extras[0] == EXTRASAMPLE_ASSOCALPHA,
    };
    if (width == 0 || height == 0 || channels == 0)
        return tiff_corrupt(file, err);
    if (depth > 1)
        return bad_file(err, "the TIFF file is a volume of depth %" PRIu32 "; save its slices as pages",
                        depth);
    if (!TIFFIsCODECConfigured(page->compression))
        return bad_file(
            err, "the TIFF file uses compression %u, which this libtiff lacks; save it with Deflate or LZW",
            page->compression);
    int code = choose_dtype(page, short_field(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT), err);
    if (code == 0)
        code = choose_colours(tiff, page, err);
    return code ? code : check_extents(file, err);
}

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
                memcpy(to + i * step, &(float){float_from_half(value)}, sizeof(float));
            else
                memcpy(to + i * step, &extended, size);
        }
    }
}

/* A strip is a tile as wide as the page. */
struct blocks {
    bool tiled;
    uint32_t width, height;
    size_t row_bytes;
    uint8_t *buffer;
};

static bool decode_block(TIFF *tiff, const struct tiff_page *page, const struct blocks *blocks, size_t left,
                         size_t top, size_t plane, uint8_t *samples)
{
    const struct image *image = &page->stored;
    size_t rows = image->height - top < blocks->height ? image->height - top : blocks->height;
    size_t columns = image->width - left < blocks->width ? image->width - left : blocks->width;
    tmsize_t size = (tmsize_t)((blocks->tiled ? blocks->height : rows) * blocks->row_bytes);
    if ((blocks->tiled
             ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), blocks->buffer, size)
             : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), blocks->buffer, size)) != size)
        return false;
    size_t sample_size = dtype_size(image->dtype), pixel_size = image_pixel_bytes(image);
    for (size_t y = 0; y < rows; y++)
        unpack_row(page,
                   samples + (top + y) * image_row_bytes(image) + left * pixel_size + plane * sample_size,
                   page->planar ? pixel_size : sample_size, blocks->buffer + y * blocks->row_bytes,
                   page->planar ? columns : columns * image->channels);
    return true;
}

static int measure_blocks(struct tiff_file *file, const struct tiff_page *page, struct blocks *blocks,
                          struct error *err)
{
    enum { ORDINARY_TILE_PIXELS = 4096 * 4096 };
    const struct image *image = &page->stored;
    *blocks =
        (struct blocks){.tiled = TIFFIsTiled(file->tiff), .width = image->width, .height = image->height};
    if (blocks->tiled) {
        TIFFGetField(file->tiff, TIFFTAG_TILEWIDTH, &blocks->width);
        TIFFGetField(file->tiff, TIFFTAG_TILELENGTH, &blocks->height);
    } else {
        TIFFGetField(file->tiff, TIFFTAG_ROWSPERSTRIP, &blocks->height);
        blocks->height = blocks->height < image->height ? blocks->height : image->height;
    }
    uint64_t pixels = (uint64_t)blocks->width * blocks->height, layers = (image->channels + 3) / 4;
    if (pixels == 0 || (pixels > ORDINARY_TILE_PIXELS / layers && pixels / 4 > image->width * image->height))
        return bad_file(err, "the TIFF file is corrupt: its tiles are %" PRIu32 "x%" PRIu32, blocks->width,
                        blocks->height);
    blocks->row_bytes = (blocks->width * (page->planar ? 1 : image->channels) * page->bits + 7) / 8;
    return 0;
}

static int decode_blocks(struct tiff_file *file, const struct tiff_page *page, struct blocks *blocks,
                         uint8_t *samples, struct error *err)
{
    const struct image *image = &page->stored;
    if (!(blocks->buffer = calloc(blocks->height, blocks->row_bytes)))
        return out_of_memory(err);
    bool good = true;
    for (size_t plane = 0; good && plane < (page->planar ? image->channels : 1); plane++)
        for (size_t top = 0; good && top < image->height; top += blocks->height)
            for (size_t left = 0; good && left < image->width; left += blocks->width)
                good = decode_block(file->tiff, page, blocks, left, top, plane, samples) && !file->problem[0];
    free(blocks->buffer);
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

static unsigned stored_sample(const struct tiff_page *page, const void *stored, size_t index)
{
    return page->stored.dtype == DTYPE_U8 ? ((const uint8_t *)stored)[index]
                                          : ((const uint16_t *)stored)[index];
}

static int apply_palette(struct tiff_file *file, const struct tiff_page *page, const void *stored,
                         uint8_t *out, struct error *err)
{
    uint16_t *maps[3];
    if (!TIFFGetField(file->tiff, TIFFTAG_COLORMAP, &maps[0], &maps[1], &maps[2]))
        return bad_file(err, "the TIFF file is corrupt: its palette is missing");
    /* Entries have 16 bits, though some programs fill only the low 8. */
    size_t entries = (size_t)1 << page->bits, channels = page->stored.channels;
    int shift = 0;
    for (int k = 0; k < 3; k++)
        if (greatest_sample(maps[k], entries, DTYPE_U16) > UINT8_MAX)
            shift = 8;
    for (size_t i = 0; i < page->image.width * page->image.height; i++) {
        for (int k = 0; k < 3; k++)
            *out++ = maps[k][stored_sample(page, stored, i * channels)] >> shift;
        if (channels == 2)
            *out++ = stored_sample(page, stored, i * channels + 1) * UINT8_MAX / (entries - 1);
    }
    return 0;
}

static void apply_inks(const struct tiff_page *page, const void *stored, void *out)
{
    const struct image *image = &page->image;
    unsigned top = page->full_scale ? page->full_scale : (unsigned)dtype_full_scale(image->dtype);
    for (size_t i = 0, written = 0; i < image->width * image->height; i++) {
        size_t first = i * page->stored.channels;
        unsigned black = stored_sample(page, stored, first + 3);
        for (size_t k = 0; k < image->channels; k++, written++) {
            unsigned value =
                k == 3 ? stored_sample(page, stored, first + 4)
                       : through_inks(top - stored_sample(page, stored, first + k), top - black, top);
            if (image->dtype == DTYPE_U8)
                ((uint8_t *)out)[written] = value;
            else
                ((uint16_t *)out)[written] = value;
        }
    }
}

/* Makes 0 black in the first channel. Subtracting from a full scale of all ones flips those bits. */
static void invert(const struct tiff_page *page, uint8_t *samples)
{
    const struct image *image = &page->image;
    uint64_t ones = page->full_scale ? page->full_scale : UINT64_MAX;
    size_t step = image_pixel_bytes(image), end = image_page_bytes(image);
    for (size_t byte = 0; byte < dtype_size(image->dtype); byte++)
        for (size_t i = byte; i < end; i += step)
            samples[i] ^= ones >> 8 * byte;
}

int tiff_page_decode(struct tiff_file *file, const struct tiff_page *page, void *samples, struct error *err)
{
    struct blocks blocks;
    int code = measure_blocks(file, page, &blocks, err);
    if (code)
        return code;
    file->problem[0] = '\0';
    if (page->through_rgba)
        return decode_through_rgba(file, page, samples, err);
    if (page->stored.channels == page->image.channels) {
        code = decode_blocks(file, page, &blocks, samples, err);
        if (code == 0 && page->photometric == PHOTOMETRIC_MINISWHITE && !dtype_is_float(page->image.dtype))
            invert(page, samples);
        return code;
    }
    void *stored = calloc(1, image_page_bytes(&page->stored));
    code = stored ? decode_blocks(file, page, &blocks, stored, err) : out_of_memory(err);
    if (code == 0 && page->photometric == PHOTOMETRIC_PALETTE)
        code = apply_palette(file, page, stored, samples, err);
    else if (code == 0)
        apply_inks(page, stored, samples);
    free(stored);
    return code;
}
