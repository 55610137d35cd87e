#include "tests/unit/blur_checks.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

static int width_axis(int rank)
{
    return rank - 1 - (rank > 2);
}

struct blur blur_of_image(const struct array *x, struct blur_options options)
{
    struct blur blur = {0};
    for (int axis = 0, last = width_axis(x->type.rank); axis < x->type.rank; axis++)
        blur.along[axis] =
            axis == last || axis == last - 1 ? options : (struct blur_options){0, 0, options.border};
    int used = snprintf(blur.text, TEXT_SIZE, "blur radius=%d border=%s", options.radius, options.border);
    if (options.sigma > 0)
        snprintf(blur.text + used, TEXT_SIZE - used, " sigma=%.17g", options.sigma);
    return blur;
}

struct blur blur_along(const struct array *x, const struct blur_options *options, bool weighted)
{
    int rank = x->type.rank;
    struct blur blur = {.alpha_channels = weighted ? (int)x->type.shape[rank - 1] : 0};
    char lists[3][256] = {{0}};
    bool gaussian = false;
    for (int turn = (int)random_below(rank), i = 0; i < rank; i++) {
        int axis = (i + turn) % rank;
        bool is_channels = weighted && axis == rank - 1;
        blur.along[axis] = options[axis];
        gaussian |= options[axis].sigma > 0;
        if (options[axis].radius == 0 && (is_channels || (*lists[0] && random_below(2))))
            continue;
        const double values[] = {axis - (int)random_below(2) * rank, options[axis].radius,
                                 options[axis].sigma};
        for (int list = 0; list < (int)(sizeof lists / sizeof *lists); list++)
            snprintf(lists[list] + strlen(lists[list]), 30, "%s%.17g", *lists[list] ? "," : "", values[list]);
    }
    snprintf(blur.text, TEXT_SIZE, "blur border=%s alpha=%s axis=%s radius=%s %s%s", options->border,
             weighted ? "weighted" : "plain", lists[0], lists[1], gaussian ? "sigma=" : "",
             gaussian ? lists[2] : "");
    return blur;
}

struct array run_blur(const struct array *x, struct blur blur)
{
    struct array result = run_step(x, "%s", blur.text);
    assert_int_equal(result.type.dtype, x->type.dtype);
    assert_true(array_same_shape(&result.type, &x->type));
    return result;
}

static bool agrees(enum dtype dtype, bool box, double value, struct window window)
{
    double mean = window.sum / window.weight;
    if (!dtype_is_float(dtype))
        return box ? value == floor((window.sum + floor(window.weight / 2)) / window.weight)
                   : fabs(value - mean) <= 0.75;
    if (!isfinite(mean))
        return !isfinite(value);
    return fabs(value - mean) <= (dtype == DTYPE_F32 ? 1e-5 : 1e-12) * window.largest;
}

static bool colour_agrees(enum dtype dtype, double value, struct window colour, struct window alpha)
{
    double full = dtype_is_float(dtype) ? 1 : dtype == DTYPE_U8 ? 255 : dtype == DTYPE_U16 ? 65535 : 32767;
    if (alpha.largest == 0)
        return value == 0;
    return alpha.sum / alpha.weight < full / 16 ||
           fabs(value - colour.sum / alpha.sum) <= (dtype_is_float(dtype) ? 1e-4 * colour.largest : 1);
}

static void check_region(const struct array *x, const struct array *result, const struct blur *blur,
                         const struct part *region)
{
    char shape[SHAPE_TEXT_SIZE];
    struct window *windows = blur_reference(x, blur->along, blur->alpha_channels, region);
    bool box = !strstr(blur->text, "sigma");
    uint64_t count = 1;
    for (int axis = 0; axis < x->type.rank; axis++)
        count *= region[axis].count;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t alpha = blur->alpha_channels ? i | (blur->alpha_channels - 1) : i;
        uint64_t index = region_index(&x->type, region, i);
        double value = array_get(result, index);
        if (!(i == alpha ? agrees(x->type.dtype, box, value, windows[i])
                         : colour_agrees(x->type.dtype, value, windows[i], windows[alpha])))
            fail_msg("%s %s, %s: element %zu is %.9g, not %.9g", dtype_names[x->type.dtype],
                     shape_format(shape, &x->type), blur->text, index, value,
                     windows[i].sum / (i == alpha ? windows[i].weight : windows[alpha].sum));
    }
    free(windows);
}

void check_blur(const struct array *x, struct blur blur)
{
    enum { PIECE = 5000 };
    const uint64_t budget = harness_backend() == BACKEND_CPU ? 1 << 17 : 1 << 19;
    struct array result = run_blur(x, blur);
    const uint64_t *shape = x->type.shape;
    int across = width_axis(x->type.rank), radius = blur.along[across].radius;
    uint64_t piece = MIN(shape[across], PIECE), channels = x->type.rank > 2 ? shape[across + 1] : 1;
    uint64_t checks = MAX(2, budget / ((2 * radius + 1) * (piece + 2 * radius + 16) * channels));
    bool is_whole = array_count(&x->type) <= checks * piece * channels || strstr(blur.text, "axis");
    for (uint64_t i = 0; i < (is_whole ? 1 : checks); i++) {
        struct part region[ARRAY_MAX_RANK] = {0};
        for (int axis = 0; axis < x->type.rank; axis++) {
            uint64_t count = is_whole || axis > across ? shape[axis] : axis == across ? piece : 1;
            uint64_t last = shape[axis] - count;
            region[axis] = (struct part){i < 2 ? i * last : random_below(last + 1), count};
        }
        check_region(x, &result, &blur, region);
    }
    array_free(&result);
}
