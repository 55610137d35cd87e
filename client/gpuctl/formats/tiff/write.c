/* Writes TIFF in strips: uncompressed, or with Deflate if the input was a compressed TIFF. */
#include "client/gpuctl/formats/samples.h"
#include "client/gpuctl/formats/tiff/geo.h"
#include "client/gpuctl/formats/tiff/stack.h"

enum { STRIP_BYTES = 256 << 10 };

static void describe_channels(TIFF *tiff, const struct writing *writing, const struct image *page)
{
    const struct metadata *metadata = &writing->metadata;
    int colours = page->channels <= 2 || metadata->has_no_colours ? 1 : 3,
        extra_count = (int)page->channels - colours;
    uint16_t extras[] = {EXTRASAMPLE_UNSPECIFIED, EXTRASAMPLE_UNSPECIFIED, EXTRASAMPLE_UNSPECIFIED};
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, (int)page->channels);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, colours == 1 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
    if (extra_count == 0)
        return;
    if (!metadata->has_bands)
        extras[extra_count - 1] =
            writing->origin->premultiplied ? EXTRASAMPLE_ASSOCALPHA : EXTRASAMPLE_UNASSALPHA;
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, extra_count, extras);
}

static void describe_resolution(TIFF *tiff, struct writing *writing)
{
    struct resolution resolution = writing->metadata.resolution;
    if (resolution.x == 0)
        return;
    int unit = resolution.metres == METRES_PER_INCH ? RESUNIT_INCH : RESUNIT_CENTIMETER;
    double scale = 1;
    /* ImageJ's description names any other unit. */
    if (resolution.metres == 0 ||
        (writing->metadata.stack.channels > 0 && resolution.metres != METRES_PER_INCH &&
         resolution.metres != METRES_PER_CM))
        unit = RESUNIT_NONE;
    else if (unit == RESUNIT_CENTIMETER)
        scale = METRES_PER_CM / resolution.metres;
    TIFFSetField(tiff, TIFFTAG_XRESOLUTION, resolution.x * scale);
    TIFFSetField(tiff, TIFFTAG_YRESOLUTION, resolution.y * scale);
    TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, unit);
    writing->carried |= METADATA_RESOLUTION;
}

static void describe_page(TIFF *tiff, struct writing *writing, const struct image *page, uint32_t strip_rows)
{
    bool is_float = dtype_is_float(page->dtype);
    struct blob profile = writing->metadata.profile;
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)page->width);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)page->height);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, (int)(8 * dtype_size(page->dtype)));
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                 is_float                       ? SAMPLEFORMAT_IEEEFP
                 : dtype_is_signed(page->dtype) ? SAMPLEFORMAT_INT
                                                : SAMPLEFORMAT_UINT);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, strip_rows);
    describe_channels(tiff, writing, page);
    describe_resolution(tiff, writing);
    geo_write(tiff, writing);
    if (profile.data) {
        TIFFSetField(tiff, TIFFTAG_ICCPROFILE, (uint32_t)profile.size, profile.data);
        writing->carried |= METADATA_PROFILE;
    }
    if (writing->origin->compressed) {
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
        TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, 1);
        if (dtype_size(page->dtype) <= 2 && !is_float)
            TIFFSetField(tiff, TIFFTAG_PREDICTOR, PREDICTOR_HORIZONTAL);
    }
}

/* Uncompressed samples lie in one run, with the directories after it, since that is where the readers of
 * ImageJ's stacks look for them. */
static bool encode_pages(struct tiff_file *file, struct writing *writing)
{
    TIFF *tiff = file->tiff;
    const struct image *image = &writing->image;
    size_t parts = writing->metadata.stack.has_joined_pages ? image->channels : 1; /* pages for each image */
    struct image page = {image->dtype, 1, image->height, image->width, image->channels / parts};
    size_t row_bytes = image_row_bytes(&page), strip_rows = (STRIP_BYTES + row_bytes - 1) / row_bytes;
    uint8_t *strip = malloc(strip_rows * row_bytes); /* libtiff may change what it is given */
    size_t run = writing->origin->compressed ? 0 : file->size;
    bool good = strip && (!run || tiff_reserve(file, image->pages * image_page_bytes(image))) &&
                stack_write(tiff, writing);
    for (size_t i = 0; good && i < image->pages * parts; i++) {
        const char *first = (const char *)writing->samples + i / parts * image_page_bytes(image) +
                            i % parts * image_pixel_bytes(&page);
        describe_page(tiff, writing, &page, strip_rows);
        for (size_t y = 0; good && y < page.height; y += strip_rows) {
            size_t rows = page.height - y < strip_rows ? page.height - y : strip_rows;
            copy_strided(strip, 0, first + y * image_row_bytes(image), 0, (ptrdiff_t)image_pixel_bytes(image),
                         1, rows * page.width, image_pixel_bytes(&page));
            file->apparent_end = run;
            good = TIFFWriteEncodedStrip(tiff, y / strip_rows, strip, (tmsize_t)(rows * row_bytes)) >= 0;
            file->apparent_end = 0;
            run += run ? rows * row_bytes : 0;
        }
        good = good && TIFFWriteDirectory(tiff);
    }
    free(strip);
    return good;
}

/* The file is made in memory, because libtiff seeks and the output may be a pipe. */
int write_tiff(struct writing *writing)
{
    enum { TAG_BYTES = 1024 };
    const struct image *image = &writing->image;
    uint64_t metadata_bytes = writing->metadata.profile.size + TAG_BYTES;
    for (int i = 0; i < GEO_FIELD_COUNT; i++)
        metadata_bytes += writing->metadata.georeferencing[i].size;
    uint64_t estimate = image->pages * (image_page_bytes(image) + image->channels * metadata_bytes);
    bool needs_big_tiff = estimate + estimate / 16 > UINT32_MAX;
    struct tiff_file file = {0};
    bool good = tiff_open(&file, needs_big_tiff ? "w8" : "w");
    if (good) {
        good = encode_pages(&file, writing);
        TIFFClose(file.tiff);
    }
    int code = good ? write_bytes(writing, file.data, file.size)
                    : error_set(writing->err, ERR_INTERNAL, "cannot encode the TIFF: %s",
                                file.problem[0] ? file.problem : "out of memory");
    free(file.data);
    return code;
}
