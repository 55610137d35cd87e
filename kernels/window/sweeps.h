/* A minimum over a box is that of minima over smaller boxes, one after another. A sweep is one of those that
 * a kernel can do at once: some way along the rows of a plane, and some way across them. */
#pragma once

#include "kernels/window/window.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MAX_SWEEPS = 24,
    SWEEP_MAX_REACH = 64 /* up or down */,
    SWEEP_MAX_REACH_BYTES = 128 /* left or right */
};

struct sweep {
    int64_t planes;
    int height, row_bytes, pixel_bytes;
    int up, down, left, right; /* in rows and pixels */
};

/* Gives their number, or 0 if sweeps do not suit the plan. */
int sweeps_plan(const struct window_plan *plan, struct sweep sweeps[MAX_SWEEPS]);

#ifdef __cplusplus
}
#endif
