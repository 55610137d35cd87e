/* libtiff over memory, with its messages kept instead of printed. */
#pragma once

#include "client/gpuctl/formats/codec.h"

#include <tiffio.h>

struct tiff_file {
    TIFF *tiff;
    uint8_t *data; /* borrowed when reading; when writing it grows, and the caller frees it */
    size_t size, capacity, position;
    char problem[200]; /* libtiff's first error since this was emptied */
};

/* `mode` is TIFFOpen's. The file must stay where it is until TIFFClose. */
bool tiff_open(struct tiff_file *file, const char *mode);
