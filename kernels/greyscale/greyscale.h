/* What greyscale's planner hands to its launchers. */
#pragma once

#include "kernels/op.h"
#include "kernels/runtime/image.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { GREY_WEIGHT_BITS = 15 };

struct greyscale_plan {
    uint64_t pixels;
    int channels;
    bool keep_alpha; /* only if there is one */
    /* In the order of the channels in memory. */
    double weights[3];
    int32_t fixed_weights[3];
};

void greyscale_run_cpu(const struct step *step, const struct step_memory *memory, struct workers *workers);
int greyscale_run_cuda(const struct launch_item *items, size_t count, struct CUstream_st *stream,
                       struct error *err);

#ifdef __cplusplus
}
#endif
