/* libtiff over memory, with its messages kept instead of printed. */
#pragma once

#include "client/gpuctl/formats/codec.h"

#include <tiffio.h>

struct tiff_file {
    TIFF *tiff;
    uint8_t *data; /* borrowed when reading; when writing it grows, and the caller frees it */
    size_t size, capacity, position;
    size_t apparent_end;  /* where libtiff appends, if not 0: within room that tiff_reserve made */
    char problem[200];    /* libtiff's first error since this was emptied */
    bool palette_indices; /* are wanted, and not their colours */
};

/* `mode` is TIFFOpen's. The file must stay where it is until TIFFClose. */
bool tiff_open(struct tiff_file *file, const char *mode);

int tiff_corrupt(const struct tiff_file *file, struct error *err);

/* Lengthens a file that is being written, by bytes that must all be filled later. */
bool tiff_reserve(struct tiff_file *file, size_t bytes);
