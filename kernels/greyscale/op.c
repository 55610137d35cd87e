#include "kernels/greyscale/greyscale.h"

#include <math.h>

enum { WEIGHTS, ORDER, ALPHA };
enum { ORDER_RGB, ORDER_BGR };
enum { ALPHA_DROP, ALPHA_KEEP };

static const char *const standard_names[] = {"bt601", "bt709", NULL};
static const double standard_weights[][3] = {{0.299, 0.587, 0.114}, {0.2126, 0.7152, 0.0722}};

static int32_t to_fixed(double weight)
{
    return (int32_t)nearbyint(weight * (1 << GREY_WEIGHT_BITS));
}

static void set_weights(struct greyscale_plan *plan, const double rgb[3], bool reversed)
{
    /* Blue takes what is left, so that weights which sum to 1 keep white white. */
    int32_t fixed[3] = {to_fixed(rgb[0]), to_fixed(rgb[1])};
    fixed[2] = to_fixed(rgb[0] + rgb[1] + rgb[2]) - fixed[0] - fixed[1];
    for (int colour = 0; colour < 3; colour++) {
        int channel = reversed ? 2 - colour : colour;
        plan->weights[channel] = rgb[colour];
        plan->fixed_weights[channel] = fixed[colour];
    }
}

static int greyscale_plan(struct step *step, const struct param_value *values, const struct scope *scope,
                          const struct target *target, struct error *err)
{
    (void)scope, (void)target;
    struct image image;
    if (image_plan(&image, &step->x, false, err))
        return err->code;
    struct greyscale_plan *plan = step_allocate_plan(step, sizeof *plan, err);
    if (!plan)
        return err->code;

    plan->pixels = image.batch * image.height * image.width;
    plan->channels = image.channels;
    plan->keep_alpha = values[ALPHA].choice == ALPHA_KEEP && image.channels % 2 == 0;
    int standard = values[WEIGHTS].choice;
    double weights[3];
    for (int colour = 0; colour < 3; colour++)
        weights[colour] =
            standard < 0 ? values[WEIGHTS].items[colour].real : standard_weights[standard][colour];
    set_weights(plan, weights, values[ORDER].choice == ORDER_BGR);

    step->result = step->x;
    if (step->x.rank == 4 || plan->keep_alpha)
        step->result.shape[step->x.rank - 1] = plan->keep_alpha ? 2 : 1;
    else
        step->result.rank = 2;
    return 0;
}

const struct op greyscale_op = {
    .name = "greyscale",
    .alias = "grayscale",
    .summary = "turn a colour image grey",
    .params =
        {
            [WEIGHTS] = {.name = "weights",
                         .type = PARAM_CHOICE_OR_FLOATS,
                         .summary = "a standard, or the weights of red, green and blue",
                         .fallback = "bt601",
                         .choices = standard_names,
                         .max = 1,
                         .least_items = 3,
                         .most_items = 3},
            [ORDER] = {.name = "order",
                       .type = PARAM_CHOICE,
                       .summary = "the order of the input's channels",
                       .fallback = "rgb",
                       .choices = (const char *const[]){"rgb", "bgr", NULL}},
            [ALPHA] = {.name = "alpha",
                       .type = PARAM_CHOICE,
                       .summary = "what becomes of an alpha channel",
                       .fallback = "drop",
                       .choices = (const char *const[]){"drop", "keep", NULL}},
        },
    .plan = greyscale_plan,
    .run_cpu = greyscale_run_cpu,
    .run_cuda = IF_CUDA(greyscale_run_cuda),
};
