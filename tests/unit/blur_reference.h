/* Blur as its definition reads, in f64. It shares nothing with the back ends. */
#pragma once

#include "tests/unit/harness.h"

struct blur_options {
    int radius;
    double sigma; /* 0 for a box */
    const char *border;
};

/* One sample's window. Its mean is sum / weight. */
struct window {
    double sum, weight;
    double largest; /* magnitude */
};

/* The windows of samples `first` to `first + count - 1`, which lie in one row. */
void blur_reference(const struct array *x, const struct blur_options *options, uint64_t first, uint64_t count,
                    struct window *windows);

/* The windows of every element, with options[axis] along each axis; a radius of 0 leaves one alone. If
 * `alpha_channels` is not 0, each colour is first multiplied by its pixel's alpha. The caller frees them. */
struct window *blur_reference_along(const struct array *x, const struct blur_options *options,
                                    int alpha_channels);
