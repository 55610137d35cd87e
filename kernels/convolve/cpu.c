/* A segment of a row is summed at once. For each row of taps, what they read is converted to f64, and then
 * added once for each weight. */
#include "kernels/convolve/convolve.h"
#include "kernels/runtime/reals.h"
#include "kernels/runtime/workers.h"

enum { SEGMENT = 1024, MAX_HALO = 1024, TASK_TERMS = 1 << 20 };

struct convolve_work {
    const struct convolve_plan *plan;
    const struct step_memory *memory;
    int64_t row, segments_per_row, segments, segments_per_task;
};

VECTORISED static void add_taps(double *restrict sums, int count, const double *restrict values,
                                int64_t stride, const double *weights, int taps)
{
    for (int tap = 0; tap < taps; tap++) {
        double weight = weights[tap];
        for (int i = 0; i < (weight != 0 ? count : 0); i++)
            /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): read_row has filled them */
            sums[i] += weight * values[tap * stride + i];
    }
}

/* Reads `count` places from `first` of the row that starts at `start`, which is -1 for a row of zeros. */
static void read_row(const struct convolve_work *work, double *values, int64_t start, int64_t first,
                     int64_t count)
{
    const struct box *box = &work->plan->box;
    const struct box_axis *axis = &box->axes[box->count - 1];
    for (int64_t done = 0, length; done < count; done += length) {
        int64_t at = first + done, source = at;
        length = work->row - at;
        if (at < 0 || at >= work->row) {
            int64_t within = modulo_i64(at, axis->stride);
            source =
                border_source(box->border, (at - within) / axis->stride, axis->size) * axis->stride + within;
            length = axis->stride - within;
        }
        length = min_i64(length, count - done);
        if (start < 0 || source < 0)
            memset(values + done, 0, (size_t)length * sizeof *values);
        else
            reals_load(values + done, work->memory->x, work->plan->from, start + source, length);
    }
}

static void run_segment(const struct convolve_work *work, int64_t segment)
{
    const struct box *box = &work->plan->box;
    const struct box_axis *axis = &box->axes[box->count - 1];
    int64_t start = segment / work->segments_per_row * work->row,
            first = segment % work->segments_per_row * SEGMENT;
    int count = (int)min_i64(SEGMENT, work->row - first), most_taps = (int)(MAX_HALO / axis->stride) + 1;
    double sums[SEGMENT], values[SEGMENT + MAX_HALO];
    memset(sums, 0, (size_t)count * sizeof *sums);
    const double *weights = work->memory->scratch;
    for (int row = 0; row * axis->length < work->plan->taps; row++, weights += axis->length) {
        int64_t source = box_move(box, box->count - 1, start, (unsigned)row);
        for (int tap = 0; tap < axis->length; tap += most_taps) {
            int taps = min_i32(most_taps, axis->length - tap);
            read_row(work, values, source, first + (tap - axis->before) * axis->stride,
                     count + (taps - 1) * axis->stride);
            add_taps(sums, count, values, axis->stride, weights + tap, taps);
        }
    }
    reals_store(work->memory->result, work->plan->to, start + first, sums, count);
}

static void convolve_task(void *context, size_t task, unsigned slot)
{
    (void)slot;
    const struct convolve_work *work = context;
    int64_t first = (int64_t)task * work->segments_per_task;
    for (int64_t segment = first; segment < min_i64(first + work->segments_per_task, work->segments);
         segment++)
        run_segment(work, segment);
}

void convolve_run_cpu(const struct step *step, const struct step_memory *memory, struct workers *workers)
{
    const struct convolve_plan *plan = step->plan;
    const void *kernel = plan->kernel_value < 0 ? plan->weights : memory->values[plan->kernel_value];
    double *weights = memory->scratch;
    for (int tap = 0; tap < plan->taps && memory->slice.index == 0; tap++)
        reals_load(&weights[tap], kernel, plan->weight_dtype, weight_index(&plan->order, tap), 1);

    const struct box_axis *axis = &plan->box.axes[plan->box.count - 1];
    struct convolve_work work = {.plan = plan, .memory = memory, .row = axis->size * axis->stride};
    work.segments_per_row = (work.row + SEGMENT - 1) / SEGMENT;
    work.segments = plan->box.elements / work.row * work.segments_per_row;
    work.segments_per_task = 1 + TASK_TERMS / (min_i64(work.row, SEGMENT) * (plan->taps + 8));
    uint64_t tasks = divide_up((uint64_t)work.segments, (uint64_t)work.segments_per_task);
    parallel_for_part(workers, slice_part(memory->slice, 0, 1, tasks, 1), convolve_task, &work);
}
