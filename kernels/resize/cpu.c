/* A task makes some rows of one pass's result. */
#include "kernels/resize/cpu_rows.h"
#include "kernels/runtime/workers.h"

enum { TASK_TAPS = 1 << 18, TABLE_TASK_TAPS = 1 << 12 };

struct pass_work {
    const struct resize_plan *plan;
    const struct resize_pass *pass;
    const struct row_loops *loops;
    char *scratch;
    struct taps *taps;
    char *weights;
    const char *from;
    char *to;
    struct row_format from_format, to_format;
    uint64_t image_rows, task_rows, task_outputs;
};

static void weigh_output(const struct pass_work *work, int32_t output)
{
    const struct resize_axis *axis = &work->pass->axis;
    struct taps taps = work->taps[output] = axis_taps(axis, output);
    double total = 0;
    for (int k = 0; k < taps.count; k++)
        total += axis_weight(axis, output, taps.first + k);
    for (int64_t k = 0, at = (int64_t)output * axis->most_taps; k < taps.count; k++, at++) {
        double share = weight_share(axis_weight(axis, output, taps.first + (int32_t)k), total);
        if (work->loops == &fixed_row_loops)
            ((int32_t *)work->weights)[at] = weight_fixed(share);
        else
            ((double *)work->weights)[at] = share;
    }
}

static void table_task(void *context, size_t task, unsigned slot)
{
    (void)slot;
    const struct pass_work *work = context;
    const struct resize_axis *axis = &work->pass->axis;
    int32_t end = (int32_t)smaller((task + 1) * work->task_outputs, axis->outputs);
    int32_t output = (int32_t)(task * work->task_outputs);
    if (work->plan->method != RESIZE_GATHER) {
        for (; output < end; output++)
            weigh_output(work, output);
        return;
    }
    double at = axis_walk(axis, output);
    for (; output < end; output++) {
        work->taps[output].first = axis_nearest(axis, at);
        at += axis->scale;
    }
}

static void sum_row(const struct pass_work *work, int64_t image, int64_t row, char *sums)
{
    const struct resize_pass *pass = work->pass;
    const struct row_loops *loops = work->loops;
    int64_t size = (int64_t)dtype_size(work->from_format.dtype);
    const char *from = work->from + (image * pass->from.image + pass->skipped) * size;
    if (pass->vertical) {
        resize_add_rows(sums, from + (work->taps[row].first - pass->origin) * pass->from.row * size,
                        pass->from.row, work->weights + row * pass->axis.most_taps * loops->sum_size,
                        work->taps[row].count, pass->lines, work->from_format);
    } else {
        struct taps last = work->taps[pass->axis.outputs - 1];
        int64_t first = work->taps[0].first, length = (last.first + last.count - first) * pass->channels;
        char *inputs = sums + (pass->to.row + IMAGE_MAX_CHANNELS) * loops->sum_size;
        resize_add_rows(inputs,
                        from + (row * pass->from.row + (first - pass->origin) * pass->channels) * size, 0,
                        loops->one, 1, length, work->from_format);
        memset(inputs + length * loops->sum_size, 0, IMAGE_MAX_CHANNELS * loops->sum_size);
        loops->resample(sums, inputs, (int)first, pass, work->taps, work->weights);
    }
    loops->store(work->to + (image * pass->to.image + row * pass->to.row) * dtype_size(work->to_format.dtype),
                 sums, pass->to.row, work->to_format);
}

static void gather_row(const struct pass_work *work, int64_t image, int64_t row)
{
    const struct resize_plan *plan = work->plan;
    const struct taps *columns = (const struct taps *)(work->scratch + plan->tables[0].taps);
    struct pitches input = plan->passes[0].from, result = work->pass->to;
    size_t size = dtype_size(plan->image.dtype), width = plan->passes[0].axis.outputs;
    const char *from = work->from + (image * input.image + work->taps[row].first * input.row) * size;
    char *to = work->to + (image * result.image + row * result.row) * size;
    switch (size * plan->image.channels) {
#define GATHER(bytes)                                                                                        \
    case bytes:                                                                                              \
        for (size_t x = 0; x < width; x++)                                                                   \
            memcpy(to + x * (bytes), from + (size_t)columns[x].first * (bytes), bytes);                      \
        break;
        // clang-format off
        GATHER(1) GATHER(2) GATHER(3) GATHER(4) GATHER(6) GATHER(8) GATHER(12) GATHER(16) GATHER(24) GATHER(32)
    default: break;
        // clang-format on
    }
}

static void rows_task(void *context, size_t task, unsigned slot)
{
    const struct pass_work *work = context;
    const struct resize_plan *plan = work->plan;
    uint64_t end = smaller((task + 1) * work->task_rows, plan->image.batch * work->image_rows);
    for (uint64_t at = task * work->task_rows; at < end; at++) {
        int64_t image = (int64_t)(at / work->image_rows), row = (int64_t)(at % work->image_rows);
        if (plan->method == RESIZE_GATHER)
            gather_row(work, image, row);
        else
            sum_row(work, image, row, work->scratch + plan->rows + slot * plan->row_bytes);
    }
}

void resize_run_cpu(const struct step *step, const struct step_memory *memory, struct workers *workers)
{
    const struct resize_plan *plan = step->plan;
    bool gathers = plan->method == RESIZE_GATHER;
    struct row_format outer = {plan->image.dtype, plan->weighted ? plan->image.channels : 0};
    struct row_format between = {plan->between, 0};
    char *scratch = memory->scratch;
    for (unsigned index = 0; index < 2; index++) {
        const struct resize_pass *pass = &plan->passes[index];
        uint64_t taps = gathers ? 1 : pass->axis.most_taps;
        struct pass_work work = {
            .plan = plan,
            .pass = pass,
            .loops = plan->image.dtype == DTYPE_U8 ? &fixed_row_loops : &real_row_loops,
            .scratch = scratch,
            .taps = (struct taps *)(scratch + plan->tables[index].taps),
            .weights = scratch + plan->tables[index].weights,
            .from = index == 0 || gathers ? memory->x : scratch,
            .to = index == 0 ? scratch : memory->result,
            .from_format = index == 0 ? outer : between,
            .to_format = index == 0 ? between : outer,
            .image_rows = pass->vertical ? pass->axis.outputs : pass->lines,
            .task_rows = divide_up(TASK_TAPS, pass->to.row * taps),
            .task_outputs = divide_up(TABLE_TASK_TAPS, taps),
        };
        if (memory->slice.index == 0)
            parallel_for(workers, divide_up(pass->axis.outputs, work.task_outputs), table_task, &work);
        uint64_t tasks = divide_up(plan->image.batch * work.image_rows, work.task_rows);
        if (index == 1 || !gathers)
            parallel_for_part(workers, slice_part(memory->slice, index - gathers, 2 - gathers, tasks, 1),
                              rows_task, &work);
    }
}
