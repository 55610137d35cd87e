/* The vectorised loops of the CPU blur. Sums are floats or doubles, in which a box's integers stay exact. */
#pragma once

#include "protocol/array.h"

/* One line of a weighted sum of lines. */
struct term {
    const void *line;
    double weight;
};

/* out[i] = base[i] + the sum of weight * line[offset + i] over the terms. `base` may be `out`, or NULL. */
typedef void combine_fn(void *out, const void *base, const struct term *terms, int count, size_t offset,
                        size_t length);

/* out[i] = sums[i] / total, rounded as a box or as a Gaussian. */
typedef void divide_fn(void *out, const void *sums, double total, bool box, size_t length);

struct blur_loops {
    size_t sum_size;
    combine_fn *combine_samples, *combine_sums;
    divide_fn *divide;
};

/* Loops whose sums are exact for a box of `window` pixels; 0 for a Gaussian. */
const struct blur_loops *blur_loops_for(enum dtype dtype, int64_t window);
