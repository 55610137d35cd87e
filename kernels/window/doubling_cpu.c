/* Extremes, sums and means that count nothing, in loops that vectorise. Along one axis at a time, a piece of
 * the array is combined with itself shifted by 1, 2, 4 and so on, and a window is one of those for each bit
 * of its length. */
#include "kernels/runtime/reals.h"
#include "kernels/runtime/workers.h"
#include "kernels/window/window.h"

enum {
    MAX_LENGTH = 1 << 14,
    MAX_LANES = 128,
    USUAL_PIECE = 2048,
    MAX_PIECE = 1 << 15,
    TASK_ELEMENTS = 1 << 16
};
enum { BUFFERS = 3, MAX_EXACT_VOLUME = 1 << 20 /* of 32-bit integers, summed in f64 */ };

/* A piece is `run` places of `lanes` neighbouring lines, and all that their windows hold. */
struct pass {
    const struct window_plan *plan;
    struct box_axis axis;
    int64_t lanes, run, groups, runs, pieces, pieces_per_task, buffer_size;
    enum dtype from, to;
    const void *input;
    void *output;
    double *buffers;
};

static bool is_extreme(const struct window_plan *plan)
{
    return plan->rule.fn == WINDOW_MIN || plan->rule.fn == WINDOW_MAX;
}

bool doubling_suits(const struct window_plan *plan)
{
    const struct window_rule *rule = &plan->rule;
    for (int a = 0; a < plan->box.count; a++)
        if (plan->box.axes[a].length > min_i64(MAX_LENGTH, 4 * plan->box.axes[a].size))
            return false;
    return (is_extreme(plan) || rule->fn == WINDOW_MEAN || rule->fn == WINDOW_SUM) && !rule->skip_nan &&
           rule->min_count <= 1 && rule->from != DTYPE_I64 && rule->from != DTYPE_U64 &&
           (rule->fn != WINDOW_SUM || box_volume(&plan->box) <= MAX_EXACT_VOLUME);
}

static struct pass pass_along(const struct window_plan *plan, int a)
{
    struct box_axis axis = plan->box.axes[a];
    enum dtype between = is_extreme(plan) ? plan->rule.from : DTYPE_F64;
    struct pass pass = {plan, axis, .from = a == 0 ? plan->rule.from : between,
                        .to = a == plan->box.count - 1 ? plan->rule.to : between};
    pass.lanes = max_i64(1, min_i64(min_i64(axis.stride, MAX_LANES), MAX_PIECE / 4 / axis.length));
    int64_t places =
        min_i64(max_i64(USUAL_PIECE / pass.lanes, 4 * (int64_t)axis.length), MAX_PIECE / pass.lanes);
    pass.run = min_i64(places - axis.length + 1, axis.size);
    pass.buffer_size = (pass.run + axis.length - 1) * pass.lanes;
    pass.groups = (axis.stride + pass.lanes - 1) / pass.lanes;
    pass.runs = (axis.size + pass.run - 1) / pass.run;
    pass.pieces = plan->box.elements / (axis.size * axis.stride) * pass.runs * pass.groups;
    pass.pieces_per_task = TASK_ELEMENTS / pass.buffer_size;
    return pass;
}

static uint64_t task_count(const struct pass *pass)
{
    return divide_up((uint64_t)pass->pieces, (uint64_t)pass->pieces_per_task);
}

/* Taken both ways round, a comparison keeps a NaN from either side, and tells -0 from 0. */
static inline double least_of(double a, double b)
{
    return f64_of_bits(bits_of_f64(a < b ? a : b) | bits_of_f64(b < a ? b : a));
}

VECTORISED static void combine(enum window_fn fn, double *restrict out, const double *a, const double *b,
                               int64_t count)
{
    for (int64_t i = 0; i < (fn == WINDOW_MIN ? count : 0); i++)
        out[i] = least_of(a[i], b[i]);
    for (int64_t i = 0; i < (fn == WINDOW_MAX ? count : 0); i++)
        out[i] = -least_of(-a[i], -b[i]);
    for (int64_t i = 0; i < (fn > WINDOW_MAX ? count : 0); i++)
        out[i] = a[i] + b[i];
}

VECTORISED static void divide(double *values, int64_t count, double divisor)
{
    for (int64_t i = 0; i < count; i++)
        values[i] /= divisor;
}

/* Reads the places from `first` up to `end` of the lines from `start`. */
static void load(const struct pass *pass, double *values, int64_t start, int64_t lanes, int64_t first,
                 int64_t end)
{
    enum border border = pass->plan->box.border;
    border = border == BORDER_INSIDE && is_extreme(pass->plan) ? BORDER_REPLICATE : border;
    for (int64_t at = first, places; at < end; at += places, values += places * lanes) {
        int64_t source = border_source(border, at, pass->axis.size);
        places =
            at >= 0 && source == at && lanes == pass->axis.stride ? min_i64(end, pass->axis.size) - at : 1;
        if (source < 0)
            memset(values, 0, (size_t)lanes * sizeof *values);
        else
            reals_load(values, pass->input, pass->from, start + source * pass->axis.stride, places * lanes);
    }
}

/* Gives whichever of the buffers the windows end up in. */
static double *fold_windows(const struct pass *pass, double *buffers, int64_t lanes, int64_t run)
{
    enum window_fn fn = pass->plan->rule.fn;
    int64_t length = pass->axis.length, done = 0;
    double *blocks = buffers, *spare = buffers + pass->buffer_size, *windows = spare + pass->buffer_size,
           *swapped;
    for (int64_t width = 1;; width *= 2) {
        if (length & width && done == 0) {
            memcpy(windows, blocks, (size_t)(run * lanes) * sizeof *blocks);
        } else if (length & width) {
            combine(fn, spare, windows, blocks + done * lanes, run * lanes);
            swapped = windows, windows = spare, spare = swapped;
        }
        done += length & width;
        if (done == length)
            return windows;
        combine(fn, spare, blocks, blocks + width * lanes, (run + length - 2 * width) * lanes);
        swapped = blocks, blocks = spare, spare = swapped;
    }
}

static void take_means(const struct pass *pass, double *sums, int64_t lanes, int64_t first, int64_t end)
{
    struct box_axis axis = pass->axis;
    bool is_cut = pass->plan->box.border == BORDER_INSIDE;
    for (int64_t at = first, places; at < end; at += places, sums += places * lanes) {
        int64_t low = at - axis.before, high = low + axis.length;
        int64_t count = is_cut ? min_i64(high, axis.size) - max_i64(low, 0) : axis.length;
        places = !is_cut ? end - at : count < axis.length ? 1 : min_i64(end - at, axis.size - high + 1);
        divide(sums, places * lanes, (double)count);
    }
}

static void run_piece(const struct pass *pass, double *buffers, int64_t piece)
{
    struct box_axis axis = pass->axis;
    int64_t lane = piece % pass->groups * pass->lanes, lanes = min_i64(pass->lanes, axis.stride - lane);
    int64_t first = piece / pass->groups % pass->runs * pass->run,
            run = min_i64(pass->run, axis.size - first);
    int64_t start = piece / pass->groups / pass->runs * axis.size * axis.stride + lane;
    load(pass, buffers, start, lanes, first - axis.before, first - axis.before + run + axis.length - 1);
    double *windows = fold_windows(pass, buffers, lanes, run);
    if (pass->plan->rule.fn == WINDOW_MEAN)
        take_means(pass, windows, lanes, first, first + run);
    int64_t places = lanes == axis.stride ? run : 1;
    for (int64_t at = 0; at < run; at += places)
        reals_store(pass->output, pass->to, start + (first + at) * axis.stride, windows + at * lanes,
                    places * lanes);
}

static void doubling_task(void *context, size_t task, unsigned slot)
{
    const struct pass *pass = context;
    int64_t first = (int64_t)task * pass->pieces_per_task;
    for (int64_t piece = first; piece < min_i64(first + pass->pieces_per_task, pass->pieces); piece++)
        run_piece(pass, pass->buffers + (int64_t)slot * BUFFERS * pass->buffer_size, piece);
}

/* The scratch has up to two arrays that the passes fill in turn, then each thread's buffers. */
static uint64_t between_bytes(const struct window_plan *plan)
{
    return device_align((uint64_t)plan->box.elements * dtype_size(pass_along(plan, 0).to));
}

static uint64_t buffers_offset(const struct window_plan *plan)
{
    return smaller((uint64_t)plan->box.count - 1, 2) * between_bytes(plan);
}

uint64_t doubling_scratch_bytes(const struct window_plan *plan, unsigned threads)
{
    uint64_t most = 0;
    for (int a = 0; a < plan->box.count; a++) {
        struct pass pass = pass_along(plan, a);
        most = larger(most, smaller(threads, task_count(&pass)) * (uint64_t)pass.buffer_size);
    }
    return buffers_offset(plan) + most * BUFFERS * sizeof(double);
}

void doubling_run_cpu(const struct window_plan *plan, const struct step_memory *memory,
                      struct workers *workers)
{
    char *scratch = memory->scratch;
    const void *input = memory->x;
    for (int a = 0; a < plan->box.count; a++) {
        struct pass pass = pass_along(plan, a);
        pass.input = input;
        input = pass.output =
            a == plan->box.count - 1 ? memory->result : scratch + a % 2 * between_bytes(plan);
        pass.buffers = (double *)(scratch + buffers_offset(plan));
        struct part tasks =
            slice_part(memory->slice, (unsigned)a, (unsigned)plan->box.count, task_count(&pass), 1);
        parallel_for_part(workers, tasks, doubling_task, &pass);
    }
}
