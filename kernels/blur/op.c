#include "kernels/blur/blur.h"

#include <math.h>

enum { RADIUS, SIGMA, BORDER };

enum {
    /* In samples. Shorter rows would leave most of a block idle. */
    ONE_PASS_MIN_ROW = 24,
    RUNNING_MIN_ROW = 128,
    MAX_32_BIT_SIDE = 1 << 27, /* for kernels that count within an image's rows and columns in an int */
};

static void plan_weights(struct blur_plan *plan, const struct param_value *values)
{
    bool is_float = dtype_is_float(plan->image.dtype);
    plan->radius = values[RADIUS].given ? (int)values[RADIUS].integer : 1;
    if (values[SIGMA].given) {
        double sigma = values[SIGMA].real;
        if (!values[RADIUS].given)
            plan->radius = (int)(4 * sigma + 0.5);
        /* Taps past six sigmas weigh 2e-9 together, which no integer shows. A NaN there must still show. */
        if (!is_float)
            plan->radius = (int)fmin(plan->radius, ceil(6 * sigma));
        plan->falloff = fmin(0.5 / (sigma * sigma), 1000);
    }
    /* No less than the weights' total on one axis. */
    double total = fmin(2 * plan->radius + 1, plan->falloff > 0 ? 1 + sqrt(M_PI / plan->falloff) : INFINITY);
    plan->prescale = is_float ? ldexp(1, -2 - ilogb(plan->vertical ? total * total : total)) : 1;
}

/* Across a single pixel, every border but `zero` repeats that pixel, and a blur changes nothing. */
static void drop_single_axis(struct blur_plan *plan)
{
    struct image *image = &plan->image;
    if (plan->border == BORDER_ZERO || (image->height > 1 && image->width > 1))
        return;
    image->width *= image->height;
    image->height = 1;
    plan->vertical = false;
}

static enum blur_method choose_method(const struct blur_plan *plan)
{
    const struct image *image = &plan->image;
    if (plan->radius == 0)
        return BLUR_COPY;
    if (!plan->vertical)
        return BLUR_ROWS;
    int64_t row = image->width * image->channels;
    if (row < ONE_PASS_MIN_ROW)
        return BLUR_PASSES;
    if (!dtype_is_float(image->dtype) && image->width <= MAX_32_BIT_SIDE &&
        image->height <= MAX_32_BIT_SIDE) {
        bool bytes = image->dtype == DTYPE_U8, box = plan->falloff == 0;
        if (bytes && box && plan->radius == 1 && row % NINE_ROW_UNIT == 0)
            return BLUR_NINE;
        if (bytes && plan->radius <= (box ? MATRIX_MAX_BOX_RADIUS : MATRIX_MAX_GAUSSIAN_RADIUS))
            return BLUR_MATRIX;
        if (box && row >= RUNNING_MIN_ROW &&
            plan->radius <= (bytes ? RUNNING_MAX_RADIUS : RUNNING_MAX_16_BIT_RADIUS))
            return BLUR_RUNNING;
    }
    if (image->dtype == DTYPE_U8) /* too few are left to be worth a tile kernel */
        return BLUR_PASSES;
    size_t halo_bytes = 2 * plan->radius * image->channels * blur_sum_size(image->dtype);
    return plan->radius <= TILE_MAX_RADIUS && halo_bytes <= TILE_MAX_HALO_BYTES ? BLUR_TILE : BLUR_PASSES;
}

/* A sample's time, as the bytes that a device copy moves in it: fitted to timings on an H100. */
static double sample_cost(const struct blur_plan *plan)
{
    double size = dtype_size(plan->image.dtype), sum_size = blur_sum_size(plan->image.dtype);
    double taps = 2 * plan->radius + 1, pass = taps * sum_size * (plan->falloff > 0 ? 0.05 : 0.011);
    switch (plan->method) {
    case BLUR_COPY:
    case BLUR_NINE:
        break;
    case BLUR_MATRIX:
        return 2.3 + 0.06 * taps;
    case BLUR_RUNNING:
        return 3 + 2 * size + 0.02 * taps;
    case BLUR_ROWS:
        return 2 * sum_size + pass;
    case BLUR_TILE:
        return 5 + 2 * size + 2 * pass;
    case BLUR_PASSES:
        return 4 * sum_size + 2 * pass;
    }
    return 2 * size;
}

static int blur_plan(struct step *step, const struct param_value *values, const struct scope *scope,
                     const struct target *target, struct error *err)
{
    (void)scope;
    struct blur_plan *plan = step_allocate_plan(step, sizeof *plan, err);
    if (!plan || image_plan(&plan->image, &step->x, true, err))
        return err->code;
    plan->border = (enum border)values[BORDER].choice;
    plan->vertical = step->x.rank > 1;
    drop_single_axis(plan);
    plan_weights(plan, values);
    plan->method = choose_method(plan);

    uint64_t samples = array_count(&step->x);
    step->result = step->x;
    step->cost = (uint64_t)((double)samples * sample_cost(plan));
    if (target->backend == BACKEND_CUDA && plan->method == BLUR_PASSES)
        step->scratch_bytes = samples * blur_sum_size(step->x.dtype);
    return 0;
}

const struct op blur_op = {
    .name = "blur",
    .summary = "blur an image or a 1-D array with a box, or with a Gaussian if sigma is given",
    .params =
        {
            [RADIUS] = {.name = "radius",
                        .type = PARAM_INT,
                        .summary = "pixels on each side; by default 1 for a box, and 4 sigma for a Gaussian",
                        .max = BLUR_MAX_RADIUS},
            [SIGMA] = {.name = "sigma",
                       .type = PARAM_FLOAT,
                       .summary = "the Gaussian's standard deviation, in pixels",
                       .above_min = true,
                       .max = BLUR_MAX_RADIUS / 4.0},
            [BORDER] = BORDER_PARAM,
        },
    .takes_slices = true,
    .plan = blur_plan,
    .run_cpu = blur_run_cpu,
    .run_cuda = IF_CUDA(blur_run_cuda),
};
