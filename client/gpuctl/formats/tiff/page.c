#include "client/gpuctl/formats/tiff/page.h"

#include "client/gpuctl/formats/samples.h"
#include "client/gpuctl/formats/tiff/colours.h"

#include <math.h>
#include <stdio.h>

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

uint32_t tiff_count_blocks(TIFF *tiff)
{
    return TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
}

static int check_extents(struct tiff_file *file, struct error *err)
{
    TIFF *tiff = file->tiff;
    uint32_t blocks = tiff_count_blocks(tiff);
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

static double count_bytes(TIFF *tiff)
{
    double bytes = 0;
    for (uint32_t i = tiff_count_blocks(tiff); i-- > 0;)
        bytes += (double)TIFFGetStrileByteCount(tiff, i);
    return bytes;
}

int tiff_page_check_plausible(struct tiff_file *file, const struct tiff_page *page, struct error *err)
{
    double present = count_bytes(file->tiff), ratio = best_ratio(page->compression);
    /* One channel only, as the others may be subsampled. */
    if (ratio > 0 &&
        present * ratio * 8 < (double)page->stored.width * (double)page->stored.height * page->bits)
        return too_few_bytes(err, FORMAT_TIFF, (size_t)present, &page->stored);
    return 0;
}

static int measure_blocks(TIFF *tiff, struct tiff_page *page, struct error *err)
{
    enum { ORDINARY_TILE_PIXELS = 4096 * 4096 };
    const struct image *image = &page->stored;
    page->block_width = image->width;
    page->block_height = image->height;
    if (TIFFIsTiled(tiff)) {
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &page->block_width);
        TIFFGetField(tiff, TIFFTAG_TILELENGTH, &page->block_height);
    } else {
        TIFFGetField(tiff, TIFFTAG_ROWSPERSTRIP, &page->block_height);
        page->block_height = page->block_height < image->height ? page->block_height : image->height;
    }
    uint64_t pixels = (uint64_t)page->block_width * page->block_height, layers = (image->channels + 3) / 4;
    if (pixels == 0 || (pixels > ORDINARY_TILE_PIXELS / layers && pixels / 4 > image->width * image->height))
        return bad_file(err, "the TIFF file is corrupt: its tiles are %" PRIu32 "x%" PRIu32,
                        page->block_width, page->block_height);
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
        .has_bands = extra_count > 0 && extras[extra_count - 1] == EXTRASAMPLE_UNSPECIFIED,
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
        code = tiff_choose_colours(file, page, err);
    if (code == 0)
        code = measure_blocks(tiff, page, err);
    return code ? code : check_extents(file, err);
}

double tiff_page_extra_work(TIFF *tiff, const struct tiff_page *page, char cause[TIFF_CAUSE_SIZE])
{
    enum { WORK_PER_BLOCK = 128 }; /* of starting a decoder */
    const struct image *image = &page->stored;
    uint64_t layers = (image->channels + 3) / 4;
    double blocks = tiff_count_blocks(tiff),
           places = page->planar ? blocks / (double)image->channels : blocks;
    double by_pixels = (double)layers * (places * page->block_width * page->block_height -
                                         ORDINARY_WORK_PER_PIXEL * (double)(image->width * image->height));
    /* Blocks may share their bytes, and a decoder may go through any number for one sample. */
    double by_bytes = page->compression == COMPRESSION_NONE
                          ? 0
                          : count_bytes(tiff) + WORK_PER_BLOCK * blocks - (double)image_page_bytes(image);
    if (by_pixels > by_bytes)
        snprintf(cause, TIFF_CAUSE_SIZE, "the TIFF file's tiles are %" PRIu32 "x%" PRIu32, page->block_width,
                 page->block_height);
    else
        snprintf(cause, TIFF_CAUSE_SIZE, "the TIFF file uses the same bytes over and over");
    return fmax(by_pixels, 0) + fmax(by_bytes, 0);
}
