#include "kernels/join/join.h"
#include "kernels/runtime/workers.h"

enum { TASK_BYTES = 256 << 10, MAX_BYTEWISE_PIECE = 4 };

struct join_work {
    const struct join_plan *plan;
    const struct step_memory *memory;
    uint64_t bytes;
};

/* Copies one array's part of a task, a row at a time. */
static void copy_pieces(const struct join_work *work, unsigned piece, uint64_t first, uint64_t end)
{
    const struct join_plan *plan = work->plan;
    uint64_t row_bytes = plan->starts[plan->count], length = plan->starts[piece + 1] - plan->starts[piece];
    uint64_t row = first / row_bytes;
    const char *from = (const char *)work->memory->values[plan->values[piece]] + row * length;
    char *result = work->memory->result;
    for (uint64_t start = row * row_bytes + plan->starts[piece]; start < end;
         start += row_bytes, from += length) {
        uint64_t at = larger(start, first), stop = smaller(start + length, end);
        if (length > MAX_BYTEWISE_PIECE && at < stop)
            memcpy(result + at, from + (at - start), stop - at);
        else
            for (unsigned n = 0; n < MAX_BYTEWISE_PIECE && at < stop; n++, at++)
                result[at] = from[at - start];
    }
}

static void join_task(void *context, size_t task, unsigned slot)
{
    (void)slot;
    const struct join_work *work = context;
    for (unsigned piece = 0; piece < work->plan->count; piece++)
        copy_pieces(work, piece, task * TASK_BYTES, smaller((task + 1) * TASK_BYTES, work->bytes));
}

void join_run_cpu(const struct step *step, const struct step_memory *memory, struct workers *workers)
{
    struct join_work work = {step->plan, memory, array_bytes(&step->result)};
    parallel_for_part(workers, slice_part(memory->slice, 0, 1, divide_up(work.bytes, TASK_BYTES), 1),
                      join_task, &work);
}
