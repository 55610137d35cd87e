/* Writes the binary Netpbm formats. A grey image in a .ppm file is a PGM, which PPM readers take too. */
#include "client/gpuctl/formats/samples.h"

#include <stdio.h>

void pnm_header(enum file_format format, const struct image *image, unsigned maxval,
                struct plain_header *header)
{
    static const char *const tuple_types[] = {"GRAYSCALE", "GRAYSCALE_ALPHA", "RGB", "RGB_ALPHA"};
    bool grey = image->channels == 1;
    uint64_t width = image->width, height = image->height;
    if (format == FORMAT_PBM)
        header->size = sprintf(header->bytes, "P4\n%" PRIu64 " %" PRIu64 "\n", width, height);
    else if (format == FORMAT_PFM)
        header->size =
            sprintf(header->bytes, "P%c\n%" PRIu64 " %" PRIu64 "\n-1.0\n", grey ? 'f' : 'F', width, height);
    else if (format == FORMAT_PAM || image_has_alpha(image))
        header->size = sprintf(header->bytes,
                               "P7\nWIDTH %" PRIu64 "\nHEIGHT %" PRIu64 "\nDEPTH %" PRIu64
                               "\nMAXVAL %u\nTUPLTYPE %s\nENDHDR\n",
                               width, height, image->channels, maxval, tuple_types[image->channels - 1]);
    else
        header->size = sprintf(header->bytes, "P%c\n%" PRIu64 " %" PRIu64 "\n%u\n", grey ? '5' : '6', width,
                               height, maxval);
}

static int write_bits(struct writing *writing)
{
    const struct image *image = &writing->image;
    const uint8_t *sample = writing->samples;
    size_t row_bytes = (image->width + 7) / 8;
    uint8_t *bits = calloc(image->height, row_bytes);
    if (!bits)
        return out_of_memory(writing->err);
    bool has_greys = false;
    for (size_t y = 0; y < image->height; y++) {
        for (size_t x = 0; x < image->width; x++, sample++) {
            has_greys |= *sample != 0 && *sample != writing->maxval;
            bits[y * row_bytes + x / 8] |= (*sample <= writing->maxval / 2) << (7 - x % 8);
        }
    }
    if (has_greys)
        note(writing->notes, "greys turned to black or white for PBM; PGM keeps them");
    int code = write_bytes(writing, bits, image->height * row_bytes);
    free(bits);
    return code;
}

static int write_bottom_row_first(struct writing *writing)
{
    size_t row_bytes = image_row_bytes(&writing->image);
    int code = 0;
    for (size_t y = writing->image.height; y-- > 0 && code == 0;)
        code = write_bytes(writing, (const char *)writing->samples + y * row_bytes, row_bytes);
    return code;
}

int write_pnm(struct writing *writing)
{
    enum file_format format = writing->options->format;
    const struct image *image = &writing->image;
    size_t count = image->height * image->width * image->channels;
    if (format != FORMAT_PBM && format != FORMAT_PFM && writing->maxval < dtype_full_scale(image->dtype)) {
        unsigned greatest = greatest_sample(writing->samples, count, image->dtype);
        if (greatest > writing->maxval) {
            note(writing->notes, "maxval raised from %u to %u, the greatest sample", writing->maxval,
                 greatest);
            writing->maxval = greatest;
        }
    }
    struct plain_header header;
    pnm_header(format, image, writing->maxval, &header);
    int code = write_bytes(writing, header.bytes, header.size);
    if (code)
        return code;
    if (format == FORMAT_PBM)
        return write_bits(writing);
    if (format == FORMAT_PFM)
        return write_bottom_row_first(writing);
    return write_reordered(writing, count, image->dtype, true, 0);
}
