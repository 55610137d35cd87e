#include "kernels/runtime/workers.h"
#include "kernels/window/fold.h"

enum { TASK_SIZE = 4096 };

struct fold_work {
    const struct fold_pass *pass;
    int level;
};

static inline void fold_task(const struct fold_work *work, size_t task, enum state_kind kind)
{
    struct fold_pass pass = *work->pass;
    pass.kind = kind;
    int64_t pieces = fold_pieces(&pass, work->level), stride = pass.axis.stride,
            first = (int64_t)task * TASK_SIZE;
    struct fold_line line = {first / stride / pieces, first % stride};
    int64_t piece = first / stride % pieces;
    uint64_t results[MAX_RUN] = {0};
    for (int done = 0; done < TASK_SIZE && line.outer < pass.outer; done++) {
        if (work->level > 0) {
            fold_node(&pass, work->level, line, piece);
        } else {
            int count = (int)min_i64(pass.run, pass.axis.size - piece * pass.run);
            int64_t index = fold_index(&pass, line, pass.axis.size, piece * pass.run);
            fold_run(&pass, line, piece * pass.run, count, results);
            for (int j = 0; j < count && !pass.writes_states; j++)
                element_store(pass.output, index + j * stride, pass.rule.to, results[j]);
        }
        if (++line.inner < stride)
            continue;
        line.inner = 0;
        piece = piece + 1 < pieces ? piece + 1 : 0;
        line.outer += piece == 0;
    }
}

#define FOLD_TASK(name, kind)                                                                                \
    __attribute__((flatten)) static void name(void *work, size_t task, unsigned slot)                        \
    {                                                                                                        \
        (void)slot;                                                                                          \
        fold_task(work, task, kind);                                                                         \
    }
FOLD_TASK(least_task, STATE_LEAST)
FOLD_TASK(integer_sum_task, STATE_INTEGER_SUM)
FOLD_TASK(sum_task, STATE_SUM)
FOLD_TASK(spread_task, STATE_SPREAD)

static void run_tasks(const struct fold_pass *pass, int level, struct part tasks, void *workers)
{
    static task_fn *const by_kind[] = {least_task, integer_sum_task, sum_task, spread_task};
    parallel_for_part(workers, tasks, by_kind[pass->kind], &(struct fold_work){pass, level});
}

void fold_run_cpu(const struct window_plan *plan, const struct step_memory *memory, struct workers *workers)
{
    fold_each_pass(plan, memory, BACKEND_CPU, TASK_SIZE, run_tasks, workers);
}
