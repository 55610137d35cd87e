/* A task folds one span of some neighbouring lines. Spans depend on the shape alone, so results do not depend
 * on the number of threads. */
#include "kernels/reduce/cpu_fold.h"
#include "kernels/reduce/plan.h"
#include "kernels/runtime/workers.h"

#include <stdalign.h>

enum { TASK_ELEMENTS = 1 << 16, MAX_COLUMNS = 256, MIN_SPAN = 1024 };

/* A slab is one [length, inner] of the array. A task takes `span` rows of `columns` columns in `slabs` slabs.
 */
struct cut {
    uint64_t columns, span, slabs;
    uint64_t strips, splits; /* of a slab: across, and down */
};

struct work {
    const struct reduce_plan *plan;
    const struct step_memory *memory;
    struct cut cut;
    fold_fn *fold;
    const struct evaluation *evaluation;
};

/* Values that have been computed. Short lines share one evaluation. */
struct window {
    uint64_t first, end; /* flat indices */
    alignas(64) char values[MAX_RUN * sizeof(uint64_t)];
};

static struct cut cut_of(const struct lines *lines)
{
    struct cut cut = {.columns = smaller(lines->inner, MAX_COLUMNS)};
    cut.span = larger(TASK_ELEMENTS / cut.columns, MIN_SPAN);
    cut.slabs = larger(TASK_ELEMENTS / (larger(lines->length, 1) * lines->inner), 1);
    cut.strips = divide_up(lines->inner, cut.columns);
    cut.splits = larger(divide_up(lines->length, cut.span), 1);
    return cut;
}

uint64_t reduce_cpu_scratch(const struct lines *lines)
{
    uint64_t splits = cut_of(lines).splits;
    return splits > 1 ? lines->outer * lines->inner * splits * sizeof(struct partial) : 0;
}

/* The values of `rows` rows of `columns` columns from the flat index `first`, row after row. `limit`
 * is where the task's elements end. */
static const char *read_tile(const struct work *work, struct window *window, uint64_t first, uint64_t rows,
                             uint64_t columns, uint64_t limit)
{
    const struct expr *expr = &work->plan->kernel.expr;
    uint64_t inner = work->plan->lines.inner, size = work->plan->reduction.value_size;
    int bare = expr_bare_value(expr);
    if (columns < inner) {
        for (uint64_t row = 0; row < rows; row++)
            expr_evaluate(work->evaluation, first + row * inner, columns,
                          window->values + row * columns * size);
        return window->values;
    }
    if (bare >= 0)
        return (const char *)work->memory->values[bare] + first * size;
    if (first + rows * columns > window->end) {
        window->first = first;
        window->end = smaller(first + MAX_RUN, limit);
        expr_evaluate(work->evaluation, first, window->end - first, window->values);
    }
    return window->values + (first - window->first) * size;
}

static void deliver(const struct work *work, struct partial total, uint64_t line, uint64_t split)
{
    const struct reduce_plan *plan = work->plan;
    if (work->cut.splits > 1)
        ((struct partial *)work->memory->scratch)[line * work->cut.splits + split] = total;
    else
        partial_finish(plan->reduction.fold, plan->reduction, total, plan->lines.length, work->memory->result,
                       line);
}

static void fold_task(void *context, size_t task, unsigned slot)
{
    (void)slot;
    const struct work *work = context;
    const struct cut *cut = &work->cut;
    const struct lines *lines = &work->plan->lines;
    struct reduction reduction = work->plan->reduction;
    uint64_t left = task % cut->strips * cut->columns, columns = smaller(cut->columns, lines->inner - left);
    uint64_t split = task / cut->strips % cut->splits;
    uint64_t top = split * cut->span, bottom = smaller(top + cut->span, lines->length);
    uint64_t slab = task / cut->strips / cut->splits * cut->slabs;
    uint64_t slab_end = smaller(slab + cut->slabs, lines->outer), tile_rows = MAX_RUN / columns;
    uint64_t limit = ((slab_end - 1) * lines->length + bottom) * lines->inner;

    struct partial totals[MAX_COLUMNS];
    struct window window;
    window.first = window.end = 0;
    for (; slab < slab_end; slab++) {
        for (uint64_t column = 0; column < columns; column++)
            totals[column] = partial_empty(reduction.fold);
        for (struct run run = {.stride = columns, .position = top}; run.position < bottom;
             run.position += run.count) {
            run.count = smaller(tile_rows, bottom - run.position);
            uint64_t first = (slab * lines->length + run.position) * lines->inner + left;
            const char *tile = read_tile(work, &window, first, run.count, columns, limit);
            for (uint64_t column = 0; column < columns; column++) {
                run.values = tile + column * reduction.value_size;
                work->fold(&totals[column], &run, reduction);
            }
        }
        for (uint64_t column = 0; column < columns; column++)
            deliver(work, totals[column], slab * lines->inner + left + column, split);
    }
}

void reduce_run_cpu(const struct step *step, const struct step_memory *memory, struct workers *workers)
{
    const struct reduce_plan *plan = step->plan;
    const struct lines *lines = &plan->lines;
    enum fold fold = plan->reduction.fold;
    struct cut cut = cut_of(lines);
    struct evaluation evaluation;
    evaluation_start(&evaluation, step->expr, memory->values);
    struct work work = {plan, memory, cut, cpu_fold_of(fold, expr_dtype(step->expr)), &evaluation};
    uint64_t tasks = divide_up(lines->outer, cut.slabs) * cut.splits * cut.strips;
    parallel_for_part(workers, slice_part(memory->slice, 0, 1, tasks, 1), fold_task, &work);
    if (!slice_is_last(memory->slice))
        return;

    const struct partial *partials = memory->scratch;
    for (uint64_t line = 0; cut.splits > 1 && line < lines->outer * lines->inner; line++) {
        struct partial total = partial_empty(fold);
        for (uint64_t split = 0; split < cut.splits; split++)
            total = partial_merge(fold, total, *partials++);
        partial_finish(fold, plan->reduction, total, lines->length, memory->result, line);
    }
}
