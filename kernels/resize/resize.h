/* resize: a pass along each axis, with an image in scratch between them; or for `nearest`, one gather. */
#pragma once

#include "kernels/op.h"
#include "kernels/resize/axis.h"
#include "kernels/runtime/image.h"

#ifdef __cplusplus
extern "C" {
#endif

enum resize_method {
    RESIZE_GATHER,
    RESIZE_SUMS,
    RESIZE_MATRIX, /* u8 on a GPU. Each pass goes along rows, and writes its result transposed */
};

/* Distances in samples. */
struct pitches {
    int64_t row, image;
};

/* Resamples each of an image's lines, which are its rows, or if `vertical` its columns of samples. */
struct resize_pass {
    struct resize_axis axis;
    int64_t skipped; /* samples before the first line that the other pass needs */
    struct pitches from, to;
    int32_t lines;
    int32_t origin;   /* the input that a line starts with */
    int32_t channels; /* that alternate along a line */
    bool vertical;
};

/* Where a pass's tables are in scratch. */
struct resize_tables {
    uint64_t taps, weights;
};

enum {
    MATRIX_LINES = 64,  /* of a block */
    MATRIX_OUTPUTS = 8, /* samples of a tile, which is a warp's work */
    MATRIX_INPUTS = 32, /* samples of one product */
    MATRIX_DIGITS = 3,  /* signed bytes of a weight */
    MATRIX_WARPS = 8,
    MATRIX_ALIGNMENT = 16, /* of a tile's first input */
};

struct matrix_shape {
    int32_t tiles, block_tiles;
    int32_t products; /* the most that a tile takes */
    int32_t staged;   /* inputs of each line in shared memory at once */
};

struct resize_plan {
    struct image image;
    enum resize_method method;
    bool weighted;
    enum dtype between; /* of the image between the passes, which starts the scratch */
    struct resize_pass passes[2];
    struct resize_tables tables[2];
    struct matrix_shape shapes[2];
    uint64_t rows, row_bytes; /* on the CPU, where in scratch each thread has a row of sums */
};

/* Given the plan's image and `weighted`, sets the rest of it, and the step's scratch and cost. */
void resize_plan_passes(struct step *step, struct resize_axis across, struct resize_axis down,
                        const struct target *target);

void resize_run_cpu(const struct step *step, const struct step_memory *memory, struct workers *workers);
int resize_run_cuda(const struct launch_item *items, size_t count, struct CUstream_st *stream,
                    struct error *err);

#ifdef __cplusplus
}
#endif
