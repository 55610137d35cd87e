#include "tests/unit/blur_reference.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_TAPS = 2049 };

/* -1 for no pixel. */
static int64_t fold(const char *border, int64_t at, int64_t length)
{
    while (at < 0 || at >= length) {
        if (strcmp(border, "inside") == 0 || strcmp(border, "zero") == 0)
            return -1;
        if (strcmp(border, "replicate") == 0 || length == 1)
            at = at < 0 ? 0 : length - 1;
        else if (strcmp(border, "wrap") == 0)
            at += at < 0 ? length : -length;
        else if (strcmp(border, "reflect") == 0)
            at = at < 0 ? -1 - at : 2 * length - 1 - at;
        else
            at = at < 0 ? -at : 2 * length - 2 - at;
    }
    return at;
}

static double weight_of(const struct blur_options *options, int distance)
{
    return options->sigma > 0 ? exp(-0.5 * pow(distance / options->sigma, 2)) : 1;
}

static void add_window(struct window *to, double weight, struct window part)
{
    to->sum += weight * part.sum;
    to->weight += weight * part.weight;
    to->largest = part.largest > to->largest ? part.largest : to->largest;
}

void blur_reference(const struct array *x, const struct blur_options *options, uint64_t first, uint64_t count,
                    struct window *windows)
{
    int rank = x->type.rank, radius = options->radius, radius_y = rank == 1 ? 0 : radius;
    const uint64_t *sizes = x->type.shape + (rank == 4);
    int64_t height = rank == 1 ? 1 : sizes[0], width = sizes[rank > 1], channels = rank > 2 ? sizes[2] : 1;
    int64_t row = first / (width * channels), y = row % height, left = first % (width * channels);
    const struct window blank = {.weight = strcmp(options->border, "zero") == 0};

    double weights[MAX_TAPS] = {0};
    int64_t rows[MAX_TAPS] = {0};
    for (int k = -radius; k <= radius; k++) {
        weights[radius + k] = weight_of(options, k);
        rows[radius + k] = fold(options->border, y + k, height);
    }

    /* The window of every column that the samples reach. */
    int64_t reach = radius * channels, column_count = count + 2 * reach;
    struct window *columns = calloc(column_count, sizeof *columns);
    for (int64_t i = 0; i < column_count; i++) {
        int64_t pixel = fold(options->border, (left + i) / channels - radius, width);
        for (int k = radius - radius_y; k <= radius + radius_y; k++) {
            struct window sample = blank;
            if (pixel >= 0 && rows[k] >= 0) {
                double value =
                    array_get(x, ((row - y + rows[k]) * width + pixel) * channels + (left + i) % channels);
                sample = (struct window){value, 1, fabs(value)};
            }
            add_window(&columns[i], weights[k], sample);
        }
    }
    for (uint64_t i = 0; i < count; i++) {
        windows[i] = (struct window){0};
        for (int k = 0; k <= 2 * radius; k++)
            add_window(&windows[i], weights[k], columns[i + k * channels]);
    }
    free(columns);
}

static void blur_axis(struct window *to, const struct window *from, int64_t count, int64_t length,
                      int64_t inner, const struct blur_options *options)
{
    int radius = options->radius;
    const struct window blank = {.weight = strcmp(options->border, "zero") == 0 ? from->weight : 0};
    double weights[MAX_TAPS] = {0};
    int64_t *sources = calloc(length + 2 * radius, sizeof *sources);
    for (int k = -radius; k <= radius; k++)
        weights[radius + k] = weight_of(options, k);
    for (int64_t at = -radius; at < length + radius; at++)
        sources[radius + at] = fold(options->border, at, length);
    for (int64_t i = 0; i < count; i++) {
        int64_t at = i / inner % length;
        to[i] = (struct window){0};
        for (int k = 0; k <= 2 * radius; k++)
            add_window(&to[i], weights[k],
                       sources[at + k] < 0 ? blank : from[i + (sources[at + k] - at) * inner]);
    }
    free(sources);
}

struct window *blur_reference_along(const struct array *x, const struct blur_options *options,
                                    int alpha_channels)
{
    int64_t count = (int64_t)array_count(&x->type), inner = count;
    struct window *windows = calloc(count, sizeof *windows);
    for (int64_t i = 0; i < count; i++) {
        double value = array_get(x, i);
        bool is_colour = alpha_channels && i % alpha_channels != alpha_channels - 1;
        windows[i] = (struct window){
            is_colour ? value * (double)array_get(x, i | (alpha_channels - 1)) : value, 1, fabs(value)};
    }
    for (int axis = 0; axis < x->type.rank; axis++) {
        struct window *before = windows;
        windows = calloc(count, sizeof *windows);
        inner /= (int64_t)x->type.shape[axis];
        blur_axis(windows, before, count, (int64_t)x->type.shape[axis], inner, &options[axis]);
        free(before);
    }
    return windows;
}
