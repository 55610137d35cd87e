#include "client/gpuctl/formats/tiff/colours.h"

#include "client/gpuctl/formats/samples.h"

#include <math.h>

static bool has_other_inks(TIFF *tiff)
{
    uint16_t inks = INKSET_CMYK;
    TIFFGetField(tiff, TIFFTAG_INKSET, &inks);
    return inks != INKSET_CMYK;
}

int tiff_choose_colours(const struct tiff_file *file, struct tiff_page *page, struct error *err)
{
    enum dtype dtype = page->stored.dtype;
    uint64_t channels = page->stored.channels;
    char reason[1024];
    page->image = page->stored;
    if (page->photometric == PHOTOMETRIC_YCBCR && page->compression == COMPRESSION_JPEG && !page->planar) {
        TIFFSetField(file->tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
        page->photometric = PHOTOMETRIC_RGB;
    }
    if (page->photometric == PHOTOMETRIC_SEPARATED && has_other_inks(file->tiff)) {
        page->photometric = PHOTOMETRIC_MINISBLACK;
        page->has_bands = true;
    }
    bool is_unsigned = dtype == DTYPE_U8 || dtype == DTYPE_U16;
    bool is_lab = page->photometric == PHOTOMETRIC_CIELAB || page->photometric == PHOTOMETRIC_ICCLAB;
    if (page->photometric == PHOTOMETRIC_PALETTE && is_unsigned && channels <= 2) {
        page->full_scale = 0;
        if (file->palette_indices)
            return 0;
        page->conversion = FROM_PALETTE;
        page->image.dtype = DTYPE_U8;
        page->image.channels += 2;
    } else if (page->photometric == PHOTOMETRIC_SEPARATED && is_unsigned &&
               (channels == 4 || channels == 5)) {
        page->conversion = FROM_INKS;
        page->image.channels -= 1;
    } else if (is_lab && (page->bits == 8 || page->bits == 16) && !dtype_is_float(dtype)) {
        page->conversion = FROM_LAB;
        page->image.dtype = page->stored.dtype = page->bits == 8 ? DTYPE_U8 : DTYPE_U16;
    } else if (page->photometric == PHOTOMETRIC_MINISWHITE && !dtype_is_float(dtype)) {
        page->conversion = FROM_WHITE_ZERO;
    } else if (page->photometric > PHOTOMETRIC_RGB && page->photometric != PHOTOMETRIC_MASK) {
        if (!TIFFRGBAImageOK(file->tiff, reason))
            return bad_file(err, "the TIFF file's colours cannot be read: %s", reason);
        page->conversion = BY_LIBTIFF;
        page->image.dtype = DTYPE_U8;
        page->image.channels = 3;
        page->full_scale = 0;
        page->has_bands = false;
    }
    return 0;
}

static unsigned stored_sample(const struct tiff_page *page, const void *stored, size_t index)
{
    return page->stored.dtype == DTYPE_U8 ? ((const uint8_t *)stored)[index]
                                          : ((const uint16_t *)stored)[index];
}

static void put_sample(const struct tiff_page *page, void *out, size_t index, unsigned value)
{
    if (page->image.dtype == DTYPE_U8)
        ((uint8_t *)out)[index] = value;
    else
        ((uint16_t *)out)[index] = value;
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
            put_sample(page, out, written, value);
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

/* Undoes CIELAB's cube root, which is a line near black. */
static float lab_to_linear(float value)
{
    const float knee = 6 / 29.F;
    return value > knee ? value * value * value : 3 * knee * knee * (value - 4 / 29.F);
}

static float linear_to_srgb(float light)
{
    return light <= 0           ? 0
           : light >= 1         ? 1
           : light <= .0031308F ? 12.92F * light
                                : 1.055F * powf(light, 1 / 2.4F) - .055F;
}

/* libtiff's converter shows the white of D50 as the yellow that it is beside sRGB's. Here white stays white.
 */
static void apply_lab(const struct tiff_page *page, void *samples)
{
    /* To linear sRGB from X, Y and Z as shares of D50's, by Bradford's adaptation. Each row sums to 1. */
    static const float matrix[3][3] = {{3.021727F, -1.616867F, -.404860F},
                                       {-.943748F, 1.916141F, .027607F},
                                       {.069371F, -.228991F, 1.159620F}};
    size_t channels = page->image.channels, colours = channels >= 3 ? 3 : 1;
    unsigned half = 1U << (page->bits - 1), top = 2 * half - 1;
    bool is_icc = page->photometric == PHOTOMETRIC_ICCLAB; /* whose a and b are offset, not signed */
    float lightest = is_icc && page->bits == 16 ? 0xff00 : (float)top, unit = (float)half / 128;
    for (size_t i = 0; i < page->image.width * page->image.height * channels; i += channels) {
        float y = (100 * (float)stored_sample(page, samples, i) / lightest + 16) / 116, chroma[2] = {0};
        for (size_t k = 1; k < colours; k++)
            chroma[k - 1] =
                ((float)(stored_sample(page, samples, i + k) ^ (is_icc ? 0 : half)) - (float)half) / unit;
        float xyz[] = {lab_to_linear(y + chroma[0] / 500), lab_to_linear(y),
                       lab_to_linear(y - chroma[1] / 200)};
        for (size_t k = 0; k < colours; k++) {
            float light = matrix[k][0] * xyz[0] + matrix[k][1] * xyz[1] + matrix[k][2] * xyz[2];
            put_sample(page, samples, i + k, lrintf(linear_to_srgb(light) * (float)top));
        }
    }
}

int tiff_convert_colours(struct tiff_file *file, const struct tiff_page *page, const void *stored,
                         void *samples, struct error *err)
{
    if (page->conversion == FROM_PALETTE)
        return apply_palette(file, page, stored, samples, err);
    if (page->conversion == FROM_INKS)
        apply_inks(page, stored, samples);
    else if (page->conversion == FROM_LAB)
        apply_lab(page, samples);
    else if (page->conversion == FROM_WHITE_ZERO)
        invert(page, samples);
    return 0;
}
