/* One page of a TIFF file: what it holds, and its samples. */
#pragma once

#include "client/gpuctl/formats/tiff/file.h"

enum tiff_conversion {
    AS_STORED,
    FROM_WHITE_ZERO,
    FROM_PALETTE,
    FROM_INKS,
    FROM_LAB,
    BY_LIBTIFF, /* whose converter gives 8-bit RGB */
};

struct tiff_page {
    struct image image;  /* as it is decoded, before it is turned upright */
    struct image stored; /* with the file's own channels, each widened to a dtype */
    uint16_t bits, photometric, orientation, compression;
    bool planar, premultiplied;
    bool has_bands; /* the last channel is neither a colour nor alpha */
    enum tiff_conversion conversion;
    uint32_t block_width, block_height; /* a strip is a tile as wide as the page */
    /* The samples lie this far beyond where the directory says, in a stack that has but one directory. */
    uint64_t shift;
    unsigned full_scale; /* 0 if it is the dtype's */
};

/* These work on libtiff's current directory. */
int tiff_page_describe(struct tiff_file *file, struct tiff_page *page, struct error *err);
int tiff_page_check_plausible(struct tiff_file *file, const struct tiff_page *page, struct error *err);
/* The work of decoding the page, in pixels' worth, less what its size explains; `cause` gets the reason. */
enum { TIFF_CAUSE_SIZE = 64 };
double tiff_page_extra_work(TIFF *tiff, const struct tiff_page *page, char cause[TIFF_CAUSE_SIZE]);
uint32_t tiff_count_blocks(TIFF *tiff);
int tiff_page_decode(struct tiff_file *file, const struct tiff_page *page, void *samples, struct error *err);
