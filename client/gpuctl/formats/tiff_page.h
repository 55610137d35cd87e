/* One page of a TIFF file: what it holds, and its samples. */
#pragma once

#include "client/gpuctl/formats/tiff_file.h"

struct tiff_page {
    struct image image;  /* as it is decoded, before it is turned upright */
    struct image stored; /* with the file's own channels, each widened to a dtype */
    uint16_t bits, photometric, orientation, compression;
    bool planar, premultiplied;
    bool through_rgba;   /* a colour space that is left to libtiff's 8-bit converter */
    unsigned full_scale; /* 0 if it is the dtype's */
};

/* These work on libtiff's current directory. */
int tiff_page_describe(struct tiff_file *file, struct tiff_page *page, struct error *err);
int tiff_page_check_plausible(struct tiff_file *file, const struct tiff_page *page, struct error *err);
int tiff_page_decode(struct tiff_file *file, const struct tiff_page *page, void *samples, struct error *err);

int tiff_corrupt(const struct tiff_file *file, struct error *err);
