#include "kernels/blur/blur.h"

#include <math.h>

enum { RADIUS, SIGMA, BORDER, AXIS, ALPHA };
enum { ALPHA_PLAIN, ALPHA_WEIGHTED };

/* Up to here the sums of 16-bit samples, and their quotients, are exact in f64. */
#define MAX_INTEGER_BOX 0x1p34

static struct blur_pass plan_pass(const struct array_type *type, int axis, const struct param_value *radius,
                                  const struct param_value *sigma, bool radius_given)
{
    struct lines lines = lines_along(type, axis);
    struct blur_pass pass = {.outer = lines.outer,
                             .length = lines.length,
                             .inner = lines.inner,
                             .radius = radius_given ? (int)radius->integer : 1};
    if (!sigma)
        return pass;
    if (!radius_given || sigma->real == 0)
        pass.radius = (int)(4 * sigma->real + 0.5);
    /* Taps past six sigmas weigh 2e-9 together, which no integer shows. A NaN there must still show. */
    if (!dtype_is_float(type->dtype))
        pass.radius = (int)fmin(pass.radius, ceil(6 * sigma->real));
    pass.falloff = 0.5 / fmax(sigma->real * sigma->real, 0.0005);
    return pass;
}

/* Sets `channels` to 2 or 4 if there is an alpha channel to weigh by. */
static int check_weighted(const struct array_type *type, const struct axes *axes, int *channels,
                          struct error *err)
{
    char shape[SHAPE_TEXT_SIZE];
    if (image_check_shape(type, false, err))
        return error_set(
            err, ERR_BAD_OP,
            "alpha is weighted, which takes an image: [H,W], or [H,W,C] or [N,H,W,C] with 1 to %d "
            "channels; the input's shape is %s",
            IMAGE_MAX_CHANNELS, shape_format(shape, type));
    if (type->rank == 2 || type->shape[type->rank - 1] % 2 == 1)
        return 0;
    *channels = (int)type->shape[type->rank - 1];
    for (int i = 0; i < axes->count; i++)
        if (axes->at[i] == type->rank - 1)
            return error_set(err, ERR_BAD_OP, "alpha is weighted, so axis cannot be the channels' (%d)",
                             type->rank - 1);
    return 0;
}

static int blur_plan(struct step *step, const struct param_value *values, const struct scope *scope,
                     const struct target *target, struct error *err)
{
    (void)scope;
    const struct array_type *type = &step->x;
    const struct param_value *radius = &values[RADIUS], *sigma = &values[SIGMA];
    struct axes axes;
    int alpha_channels = 0;
    struct blur_plan *plan = step_allocate_plan(step, sizeof *plan, err);
    if (!plan || axes_plan(&axes, type, &values[AXIS], err) || image_check_dtype(type, err) ||
        axes_check(&axes, "radius", radius, err) || axes_check(&axes, "sigma", sigma, err) ||
        (values[ALPHA].choice == ALPHA_WEIGHTED && check_weighted(type, &axes, &alpha_channels, err)))
        return err->code;
    if (sigma->given && !sigma->is_list && sigma->items->real == 0)
        return error_set(
            err, ERR_BAD_OP,
            "sigma is 0; it must be a number above 0, up to %d, or a list, in which 0 leaves an axis alone",
            BLUR_MAX_RADIUS / 4);

    plan->border = (enum border)values[BORDER].choice;
    plan->exact = !sigma->given && !dtype_is_float(type->dtype);
    double window = 1;
    for (int axis = 0; axis < type->rank; axis++)
        for (int i = 0; i < axes.count; i++) {
            if (axes.at[i] != axis)
                continue;
            struct blur_pass pass = plan_pass(type, axis, axes_value(radius, i),
                                              sigma->given ? axes_value(sigma, i) : NULL, radius->given);
            /* Across a single element, every border but `zero` repeats it, and a blur changes nothing. */
            if (pass.radius > 0 && (pass.length > 1 || plan->border == BORDER_ZERO)) {
                plan->passes[plan->pass_count++] = pass;
                window *= 2 * pass.radius + 1;
            }
        }
    if (plan->exact && window > MAX_INTEGER_BOX)
        return error_set(err, ERR_BAD_OP, "the box has %.0f elements; one of integers may have up to 2^34",
                         window);
    /* Colours under no alpha still become 0. */
    if (alpha_channels && plan->pass_count == 0)
        plan->passes[plan->pass_count++] = plan_pass(type, 0, &(struct param_value){0}, NULL, true);

    step->result = *type;
    blur_plan_stages(plan, step, alpha_channels, target->backend);
    return 0;
}

const struct op blur_op = {
    .name = "blur",
    .summary = "blur an image, a line or any axes with a box, or with a Gaussian if sigma is given",
    .params =
        {
            [RADIUS] = {.name = "radius",
                        .type = PARAM_INT,
                        .summary = "pixels on each side; by default 1 for a box, and 4 sigma for a Gaussian",
                        .max = BLUR_MAX_RADIUS,
                        PER_AXIS},
            [SIGMA] = {.name = "sigma",
                       .type = PARAM_FLOAT,
                       .summary = "the Gaussian's standard deviation, in pixels",
                       .max = BLUR_MAX_RADIUS / 4.0,
                       PER_AXIS},
            [BORDER] = BORDER_PARAM,
            [AXIS] = AXES_PARAM,
            [ALPHA] = {.name = "alpha",
                       .type = PARAM_CHOICE,
                       .summary = "weighted keeps the colour of transparent pixels from spreading",
                       .fallback = "plain",
                       .choices = (const char *const[]){"plain", "weighted", NULL}},
        },
    .plan = blur_plan,
    .run_cpu = blur_run_cpu,
    .run_cuda = IF_CUDA(blur_run_cuda),
};
