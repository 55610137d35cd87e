/* The vectorised loops of the CPU blur. An integer box is summed in int32 where that fits, else in doubles.
 */
#pragma once

#include "kernels/runtime/image.h"

#define INLINED static inline __attribute__((always_inline))

/* One line of a weighted sum of lines. */
struct term {
    const void *line;
    double weight;
};

/* out[i] = base[i] + the sum of weight * line[offset + i] over the terms. `base` may be `out`, or NULL. */
typedef void combine_fn(void *out, const void *base, const struct term *terms, int count, size_t offset,
                        size_t length);

/* out[i] = sums[i] / total, as a sample. */
typedef void divide_fn(void *out, const void *sums, double total, size_t length);

struct blur_loops {
    size_t sum_size;
    combine_fn *combine_samples;
    combine_fn *combine_sums; /* NULL for int32, which has slide_along_line */
    divide_fn *divide;
    /* Optional: sums[i] += entering[i] - leaving[i], more quickly than combine_samples. */
    void (*slide_down)(void *sums, const void *entering, const void *leaving, size_t length);
    /* If so, the weights of one sum must total 1 at most, and it takes no `base`. */
    bool fixed_point;
};

/* By distance from the centre: a tap's weight, and half the centre's weight with those out to there. */
void blur_fill_weights(double *weights, double *half_totals, int radius, double falloff);

/* Loops whose sums are exact for a box of `window` pixels; 0 for a Gaussian. */
const struct blur_loops *blur_loops_for(enum dtype dtype, int64_t window);

/* Quicker loops for a Gaussian, or NULL where they do not suit. */
const struct blur_loops *fixed_point_loops_for(const struct image *image, int radius);

/* The sums of `width` boxes of `taps` pixels. Both lines must have room for LINE_SLACK more, and `line` must
 * hold sums or zeros there. */
enum { LINE_SLACK = 4 };
void slide_along_line(int32_t *out, const int32_t *line, size_t width, int taps, int channels);
