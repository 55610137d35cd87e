/* The colour tables of GIF and BMP. */
#pragma once

#include "client/gpuctl/formats/codec.h"

enum { PALETTE_SIZE = 256, NO_TRANSPARENCY = -1 };

struct palette {
    uint8_t colours[PALETTE_SIZE][3];
    unsigned count;
    int transparent; /* an index */
};

/* Makes the canvas for a picture of indices. They go at its start, a byte each, for palette_apply. */
int palette_allocate(struct reading *reading, const struct palette *palette, uint64_t height, uint64_t width);

/* Turns the indices into colours, or into greys if the palette has nothing else; unless --palette wants them
 * as they are. One that the palette lacks is black. */
void palette_apply(struct reading *reading, const struct palette *palette);
