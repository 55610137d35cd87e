/* Writes TIFF in strips: uncompressed, or with Deflate if the input was a compressed TIFF. */
#include "client/gpuctl/formats/tiff_file.h"

enum { STRIP_BYTES = 256 << 10 };

static void describe_page(TIFF *tiff, const struct writing *writing, uint32_t strip_rows)
{
    const struct image *image = &writing->image;
    bool is_float = dtype_is_float(image->dtype);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)image->width);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)image->height);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, (int)image->channels);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, (int)(8 * dtype_size(image->dtype)));
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                 is_float                        ? SAMPLEFORMAT_IEEEFP
                 : dtype_is_signed(image->dtype) ? SAMPLEFORMAT_INT
                                                 : SAMPLEFORMAT_UINT);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, image->channels <= 2 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, strip_rows);
    if (image_has_alpha(image)) {
        uint16_t alpha = writing->origin->premultiplied ? EXTRASAMPLE_ASSOCALPHA : EXTRASAMPLE_UNASSALPHA;
        TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &alpha);
    }
    if (writing->profile)
        TIFFSetField(tiff, TIFFTAG_ICCPROFILE, (uint32_t)writing->profile_size, writing->profile);
    if (writing->origin->compressed) {
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
        TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, 1);
        if (dtype_size(image->dtype) <= 2)
            TIFFSetField(tiff, TIFFTAG_PREDICTOR, PREDICTOR_HORIZONTAL);
    }
}

static bool encode_pages(TIFF *tiff, const struct writing *writing)
{
    const struct image *image = &writing->image;
    size_t row_bytes = image_row_bytes(image), strip_rows = (STRIP_BYTES + row_bytes - 1) / row_bytes;
    uint8_t *strip = malloc(strip_rows * row_bytes); /* libtiff may change what it is given */
    const uint8_t *from = writing->samples;
    bool good = strip != NULL;
    for (size_t page = 0; good && page < image->pages; page++) {
        describe_page(tiff, writing, strip_rows);
        for (size_t y = 0; good && y < image->height; y += strip_rows) {
            size_t size = (image->height - y < strip_rows ? image->height - y : strip_rows) * row_bytes;
            memcpy(strip, from, size);
            from += size;
            good = TIFFWriteEncodedStrip(tiff, y / strip_rows, strip, (tmsize_t)size) >= 0;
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
    uint64_t estimate = image->pages * (image_page_bytes(image) + writing->profile_size + TAG_BYTES);
    bool needs_big_tiff = estimate + estimate / 16 > UINT32_MAX;
    struct tiff_file file = {0};
    bool good = tiff_open(&file, needs_big_tiff ? "w8" : "w");
    if (good) {
        good = encode_pages(file.tiff, writing);
        TIFFClose(file.tiff);
    }
    int code = good ? write_bytes(writing, file.data, file.size)
                    : error_set(writing->err, ERR_INTERNAL, "cannot encode the TIFF: %s",
                                file.problem[0] ? file.problem : "out of memory");
    free(file.data);
    return code;
}
