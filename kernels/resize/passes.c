/* The order of the passes, what each reads and writes, and their scratch and cost. */
#include "kernels/resize/resize.h"

enum { MOST_STAGED = 736 /* which fills 48 KiB */, USUAL_STAGED = 576, MOST_ROUNDS = 8 };

/* In the units of step.cost. A long run of taps is one thread's work, which the whole device waits for. */
enum {
    BLOCK_COST = 16 << 10,
    PRODUCT_COST = 512,
    TAP_COST = 2,
    WEIGHT_COST = 128,
    SERIAL_TAP_COST = 64 << 10
};

/* Sizes are worked out in f64, which is exact up to any that could be allocated, and cannot wrap. */
static uint64_t bounded(double amount)
{
    return (uint64_t)fmin(amount, (double)ARRAY_MAX_BYTES);
}

static uint64_t reserve(struct step *step, double bytes)
{
    uint64_t offset = step->scratch_bytes;
    step->scratch_bytes += device_align(bounded(bytes));
    return offset;
}

static struct taps inputs_read(const struct resize_axis *axis)
{
    struct taps first = axis_taps(axis, 0), last = axis_taps(axis, axis->outputs - 1);
    return (struct taps){first.first, (int32_t)larger(1, last.first + last.count - first.first)};
}

static struct pitches pitches_of(int64_t rows, int64_t samples)
{
    return (struct pitches){samples, rows * samples};
}

static void set_passes(struct resize_plan *plan, struct resize_axis across, struct resize_axis down)
{
    int channels = plan->image.channels;
    struct resize_pass horizontal = {across, .channels = channels};
    struct resize_pass vertical = {down, .channels = 1, .vertical = true};
    struct taps rows = inputs_read(&down), columns = inputs_read(&across);
    struct pitches input = pitches_of(down.inputs, (int64_t)across.inputs * channels), between;

    /* Only a u8 shows the order. A vertical pass is the quicker for each tap, so it takes the larger part. */
    bool vertical_first = plan->method != RESIZE_GATHER && plan->image.dtype != DTYPE_U8 &&
                          (double)down.outputs * columns.count <=
                              (double)rows.count * across.outputs * (down.scale > 1 ? 2 : 0.5);
    if (vertical_first) {
        vertical.skipped = (int64_t)columns.first * channels;
        vertical.lines = columns.count * channels;
        horizontal.origin = columns.first;
        horizontal.lines = down.outputs;
        between = pitches_of(down.outputs, vertical.lines);
    } else {
        horizontal.skipped = rows.first * input.row;
        horizontal.lines = rows.count;
        vertical.origin = rows.first;
        vertical.lines = across.outputs * channels;
        between = plan->method == RESIZE_MATRIX
                      ? pitches_of(vertical.lines,
                                   (int64_t)divide_up(rows.count, MATRIX_ALIGNMENT) * MATRIX_ALIGNMENT)
                      : pitches_of(rows.count, vertical.lines);
    }
    plan->passes[vertical_first] = horizontal;
    plan->passes[!vertical_first] = vertical;
    plan->passes[0].from = input;
    plan->passes[0].to = plan->passes[1].from = between;
    plan->passes[1].to = pitches_of(down.outputs, (int64_t)across.outputs * channels);
}

/* The most samples that some tiles in a row can read, in whole products. */
static int32_t products_spanned(const struct resize_pass *pass, int tiles)
{
    int further_pixels = (tiles * MATRIX_OUTPUTS + pass->channels - 2) / pass->channels;
    double pixels =
        fmin(pass->axis.inputs, ceil(further_pixels * pass->axis.scale) + pass->axis.most_taps + 1);
    return (int32_t)divide_up((uint64_t)pixels * pass->channels + MATRIX_ALIGNMENT - 1, MATRIX_INPUTS);
}

static struct matrix_shape matrix_shape_of(const struct resize_pass *pass)
{
    int tiles = MOST_ROUNDS * MATRIX_WARPS;
    while (tiles > MATRIX_WARPS && products_spanned(pass, tiles) * MATRIX_INPUTS > USUAL_STAGED)
        tiles -= MATRIX_WARPS;
    return (struct matrix_shape){
        .tiles = (int32_t)divide_up((uint64_t)pass->axis.outputs * pass->channels, MATRIX_OUTPUTS),
        .block_tiles = tiles,
        .products = products_spanned(pass, 1),
        .staged = (int32_t)smaller((uint64_t)products_spanned(pass, tiles) * MATRIX_INPUTS, MOST_STAGED),
    };
}

/* Returns the cost of the pass's arithmetic. */
static double plan_tables(struct step *step, int index)
{
    struct resize_plan *plan = step->plan;
    const struct resize_pass *pass = &plan->passes[index];
    struct resize_tables *tables = &plan->tables[index];
    double images = (double)plan->image.batch, outputs = pass->axis.outputs;
    tables->taps = reserve(step, outputs * sizeof(struct taps));
    if (plan->method == RESIZE_GATHER)
        return outputs * WEIGHT_COST;

    double weights = outputs * pass->axis.most_taps;
    double cost = weights * WEIGHT_COST + (double)pass->axis.most_taps * SERIAL_TAP_COST;
    if (plan->method == RESIZE_SUMS) {
        tables->weights = reserve(step, weights * sizeof(double));
        return cost + images * (BLOCK_COST + weights * pass->lines * pass->channels * TAP_COST);
    }
    struct matrix_shape shape = plan->shapes[index] = matrix_shape_of(pass);
    double products = (double)shape.tiles * shape.products;
    tables->weights = reserve(step, products * MATRIX_DIGITS * MATRIX_OUTPUTS * MATRIX_INPUTS);
    return cost +
           images * (double)divide_up(pass->lines, MATRIX_LINES) * (BLOCK_COST + products * PRODUCT_COST);
}

void resize_plan_passes(struct step *step, struct resize_axis across, struct resize_axis down,
                        const struct target *target)
{
    struct resize_plan *plan = step->plan;
    enum dtype dtype = plan->image.dtype;
    plan->method = across.filter == FILTER_NEAREST                        ? RESIZE_GATHER
                   : dtype == DTYPE_U8 && target->backend == BACKEND_CUDA ? RESIZE_MATRIX
                                                                          : RESIZE_SUMS;
    plan->between = dtype_size(dtype) == 2 ? DTYPE_F32 : dtype;
    set_passes(plan, across, down);

    double images = (double)plan->image.batch, size = (double)dtype_size(dtype);
    double cost = 2 * images * (double)plan->passes[1].to.image * size;
    if (plan->method != RESIZE_GATHER) {
        double between = images * (double)plan->passes[0].to.image * (double)dtype_size(plan->between);
        reserve(step, between);
        cost += 2 * between +
                images * inputs_read(&across).count * inputs_read(&down).count * plan->image.channels * size;
    }
    for (int index = 0; index < 2; index++)
        cost += plan_tables(step, index);
    step->cost = bounded(cost);

    if (plan->method == RESIZE_SUMS && target->backend == BACKEND_CPU) {
        /* A row of inputs and one of outputs, each with a pixel to spare. */
        uint64_t pixels = (uint64_t)inputs_read(&across).count + across.outputs + 2;
        plan->row_bytes = device_align(pixels * IMAGE_MAX_CHANNELS * sizeof(double));
        double tasks = images * fmax(inputs_read(&down).count, down.outputs);
        plan->rows = reserve(step, fmin(target->cpu_threads, tasks) * (double)plan->row_bytes);
    }
}
