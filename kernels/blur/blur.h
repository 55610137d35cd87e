/* What blur's planner hands to its launchers. */
#pragma once

#include "kernels/runtime/axes.h"
#include "kernels/runtime/image.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { BLUR_MAX_RADIUS = 1024 };

enum blur_method {
    BLUR_COPY,    /* radius 0 */
    BLUR_ROWS,    /* one pass along the rows, where the columns need none */
    BLUR_NINE,    /* the 3x3 box of u8, in registers */
    BLUR_MATRIX,  /* one pass on the tensor cores: u8, up to the radii below */
    BLUR_RUNNING, /* one pass with running sums: integer boxes */
    BLUR_TILE,    /* one pass through shared memory */
    BLUR_PASSES,  /* columns into the scratch, then rows */
};

enum {
    NINE_ROW_UNIT = 16, /* bytes */
    MATRIX_MAX_BOX_RADIUS = 16,
    MATRIX_MAX_GAUSSIAN_RADIUS = 32,
    RUNNING_MAX_RADIUS = 256,
    RUNNING_MAX_16_BIT_RADIUS = 90, /* past which a window's sum passes 31 bits */
    TILE_MAX_RADIUS = 32,
    TILE_MAX_HALO_BYTES = 512, /* of a row of sums, both sides together */
};

struct blur_plan {
    struct image image;
    enum border border;
    int radius;
    bool vertical; /* false if columns are left as they are */
    /* Tap k weighs exp(-falloff k²), so 0 makes a box. Sums are divided by the weights' total at the end. */
    double falloff;
    /* A power of two that float samples are multiplied by, so that no sum overflows. 1 for integers. */
    double prescale;
    enum blur_method method; /* on CUDA */
};

/* Bytes of a column's sum. */
static inline size_t blur_sum_size(enum dtype dtype)
{
    return dtype == DTYPE_F64 ? 8 : 4;
}

void blur_run_cpu(const struct step *step, const struct step_memory *memory, struct workers *workers);
int blur_run_cuda(const struct launch_item *items, size_t count, struct CUstream_st *stream,
                  struct error *err);

#ifdef __cplusplus
}
#endif
