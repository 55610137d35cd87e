/* resize's parameters, and the size and box that they come to. */
#include "kernels/resize/resize.h"

enum { WIDTH, HEIGHT, FIT, FILTER, BOX, ALPHA };
enum { FIT_STRETCH, FIT_WITHIN, FIT_SHRINK, FIT_COVER };
enum { ALPHA_PLAIN, ALPHA_WEIGHTED };
enum { MAX_SIDE = 1 << 20, MAX_INPUT_SIDE = 1 << 24 /* up to which an f32 box can name every pixel */ };

static const char *const fit_names[] = {"stretch", "within", "shrink", "cover", NULL};

/* The width or the height. */
struct side {
    int64_t inputs;
    double low, high; /* the box */
    double outputs;   /* 0 until it is known */
};

static double extent(const struct side *side)
{
    return side->high - side->low;
}

static int read_sides(struct side sides[2], const struct image *image, const struct param_value *values,
                      struct error *err)
{
    const struct param_value *box = &values[BOX];
    for (int s = WIDTH; s <= HEIGHT; s++) {
        int64_t inputs = s == WIDTH ? image->width : image->height;
        if (inputs < 1 || inputs > MAX_INPUT_SIDE)
            return error_set(err, ERR_BAD_OP, "the input's %s is %lld; it must be 1 to %d",
                             s == WIDTH ? "width" : "height", (long long)inputs, MAX_INPUT_SIDE);
        sides[s] = (struct side){inputs, box->given ? (float)box->items[s].real : 0,
                                 box->given ? (float)box->items[s + 2].real : (double)inputs,
                                 values[s].given ? (double)values[s].integer : 0};
        if (!(sides[s].low < sides[s].high && sides[s].high <= (double)inputs))
            return error_set(err, ERR_BAD_OP, "box goes from %.9g to %.9g %s; it must rise, within 0 to %lld",
                             sides[s].low, sides[s].high, s == WIDTH ? "left to right" : "top to bottom",
                             (long long)inputs);
    }
    return 0;
}

static void keep_proportion(struct side *side, const struct side *other)
{
    side->outputs = fmax(1, nearbyint(other->outputs * extent(side) / extent(other)));
}

static void keep_middle(struct side *side, double kept)
{
    side->low += (extent(side) - kept) * 0.5;
    side->high = side->low + kept;
}

static void fit_sides(struct side *x, struct side *y, int fit)
{
    if (fit == FIT_COVER) {
        double has = extent(x) / extent(y), wanted = x->outputs / y->outputs;
        if (has > wanted)
            keep_middle(x, wanted * extent(y));
        else if (has < wanted)
            keep_middle(y, extent(x) / wanted);
    } else if (fit == FIT_SHRINK && x->outputs >= extent(x) && y->outputs >= extent(y)) {
        x->outputs = fmax(1, floor(extent(x)));
        y->outputs = fmax(1, floor(extent(y)));
    } else if (fit != FIT_STRETCH) {
        bool width_binds = x->outputs * extent(y) <= y->outputs * extent(x);
        struct side *loose = width_binds ? y : x;
        keep_proportion(loose, width_binds ? x : y);
        if (fit == FIT_SHRINK)
            loose->outputs = fmin(loose->outputs, fmax(1, floor(extent(loose))));
    } else if (x->outputs == 0) {
        keep_proportion(x, y);
    } else if (y->outputs == 0) {
        keep_proportion(y, x);
    }
}

static bool only_crops(const struct resize_axis *axis)
{
    return axis->scale == 1 && axis->start == floor(axis->start);
}

static struct resize_axis axis_of(const struct side *side, enum resize_filter filter)
{
    float low = (float)side->low, length = (float)side->high - low;
    struct resize_axis axis = {low, length / side->outputs, (int32_t)side->inputs, (int32_t)side->outputs,
                               .filter = filter};
    /* One tap is quicker, and a NaN does not spread through weights of 0. */
    if (only_crops(&axis) && filter != FILTER_NEAREST)
        axis.filter = FILTER_BOX;
    axis.most_taps = (int32_t)fmin(axis.inputs, ceil(2 * axis_reach(&axis)) + 1);
    return axis;
}

static int resize_plan(struct step *step, const struct param_value *values, const struct scope *scope,
                       const struct target *target, struct error *err)
{
    (void)scope;
    int fit = values[FIT].choice, filter = values[FILTER].choice;
    if (!values[WIDTH].given && !values[HEIGHT].given)
        return error_set(err, ERR_BAD_OP, "it needs a width, a height or both");
    if (fit != FIT_STRETCH && !(values[WIDTH].given && values[HEIGHT].given))
        return error_set(err, ERR_BAD_OP, "fit %s needs both a width and a height", fit_names[fit]);
    struct side sides[2];
    struct resize_plan *plan = step_allocate_plan(step, sizeof *plan, err);
    if (!plan || image_plan(&plan->image, &step->x, false, err) ||
        read_sides(sides, &plan->image, values, err))
        return (int)err->code;

    fit_sides(&sides[WIDTH], &sides[HEIGHT], fit);
    step->result = step->x;
    for (int s = WIDTH; s <= HEIGHT; s++) {
        if (sides[s].outputs > MAX_SIDE)
            return error_set(err, ERR_BAD_OP, "in proportion the %s would be %.9g; it may be at most %d",
                             s == WIDTH ? "width" : "height", sides[s].outputs, MAX_SIDE);
        step->result.shape[(step->x.rank == 4) + (s == WIDTH)] = (uint64_t)sides[s].outputs;
    }

    struct resize_axis across = axis_of(&sides[WIDTH], filter), down = axis_of(&sides[HEIGHT], filter);
    bool crops = only_crops(&across) && only_crops(&down);
    bool copies = crops && across.outputs == across.inputs && down.outputs == down.inputs;
    /* Weighting a u8 loses bits, and Pillow loses them in a crop too. */
    plan->weighted = values[ALPHA].choice == ALPHA_WEIGHTED && plan->image.channels % 2 == 0 &&
                     filter != FILTER_NEAREST && !copies;
    if (crops && !plan->weighted)
        across.filter = down.filter = FILTER_NEAREST;
    resize_plan_passes(step, across, down, target);
    return 0;
}

const struct op resize_op =
    {
        .name = "resize",
        .summary = "scale an image, as Pillow does",
        .params =
            {
                [WIDTH] = {"width", PARAM_INT, "the result's width; in proportion if only height is given",
                           .min = 1, .max = MAX_SIDE},
                [HEIGHT] = {"height", PARAM_INT, "the result's height; in proportion if only width is given",
                            .min = 1, .max = MAX_SIDE},
                [FIT] = {"fit", PARAM_CHOICE, "how the image meets a width and height of another proportion",
                         .fallback = "stretch", .choices = fit_names},
                [FILTER] = {"filter", PARAM_CHOICE, "how pixels are weighted", .fallback = "bicubic",
                            .choices = (const char *const[]){"bicubic", "bilinear", "lanczos", "box",
                                                             "nearest", NULL}},
                [BOX] = {"box",
                         PARAM_FLOAT, "the part to show: left, top, right, bottom, in the input's pixels",
                         .max = MAX_INPUT_SIDE, .least_items = 4, .most_items = 4},
                [ALPHA] = {"alpha", PARAM_CHOICE, "whether colours count in proportion to their alpha",
                           .fallback = "plain", .choices = (const char *const[]){"plain", "weighted", NULL}},
            },
        .plan = resize_plan,
        .run_cpu = resize_run_cpu,
        .run_cuda = IF_CUDA(resize_run_cuda),
};
