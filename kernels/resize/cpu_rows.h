/* The CPU's loops over a row. Sums and weights are u32 for a u8 image, where they wrap as i32; else f64. */
#pragma once

#include "kernels/resize/resize.h"

/* Samples of an image. `alpha_period` is its channels if colours are weighted here, and else 0. */
struct row_format {
    enum dtype dtype;
    int alpha_period;
};

struct row_loops {
    size_t sum_size;
    /* `inputs` starts at the input `origin`. Both rows need two sums to spare at their end. */
    void (*resample)(void *sums, const void *inputs, int origin, const struct resize_pass *pass,
                     const struct taps *taps, const void *weights);
    void (*store)(void *row, void *sums, size_t length, struct row_format format);
    const void *one; /* the weight that keeps a sample as it is */
};

extern const struct row_loops fixed_row_loops, real_row_loops;

/* sums = the sum of `count` rows, `pitch` samples apart, each times its weight. */
void resize_add_rows(void *sums, const void *rows, int64_t pitch, const void *weights, int count,
                     size_t length, struct row_format format);
