/* Colour tables of up to 256 entries. */
#pragma once

#include "client/gpuctl/formats/codec.h"

enum { PALETTE_SIZE = 256 };

/* Starts zeroed, so that an entry which the file lacks is opaque black. */
struct palette {
    uint8_t colours[PALETTE_SIZE][3], transparency[PALETTE_SIZE];
    unsigned count;
    bool has_alpha;
};

/* Turns the indices at the start of `samples`, a byte each, into the image's pixels. */
void palette_expand(const struct palette *palette, const struct image *image, uint8_t *samples);

/* Makes the canvas for a picture of indices, which go at its start. It is grey if the palette is. */
int palette_allocate(struct reading *reading, const struct palette *palette, uint64_t height, uint64_t width);

/* Expands the indices on that canvas, unless --palette wants them as they are. */
void palette_apply(struct reading *reading, const struct palette *palette);
