/* Small jobs run in rounds: one launch copies all their inputs in, their steps share launches, and one copies
 * all their results out and tells the host. A copy engine would finish another stream's queue first, and an
 * event costs as much as a launch. */
#include "daemon/base/prefetch.h"
#include "daemon/device/cuda.h"
#include "daemon/device/cuda_copy_kernel.h"
#include "daemon/device/work.h"

struct member {
    struct work *work;
    char *arena;
    char *staged_result;   /* NULL if the host needs none */
    uint64_t *staged_size; /* of a bounded result; otherwise NULL */
    const void *values[MAX_JOB_VALUES];
};

struct round {
    struct cuda_stream *stream;
    struct member members[MAX_BATCH];
    size_t count, most_steps;
    uint64_t arena_bytes, staged_bytes;
    struct copy_list in, out;
    /* Every job is one step that stamps itself, and so needs neither of the other launches. */
    bool is_direct;
};

static bool is_direct(const struct work *work)
{
    return work->graph->step_count == 1 && work->graph->steps[0].batchable && work->bytes_in == 0 &&
           work->output != OUTPUT_KEPT && !work->host.on_device;
}

static bool has_room(const struct round *round, const struct work *work)
{
    uint64_t staged = work->bytes_in + work->bytes_out + (MAX_INPUTS + 2) * DEVICE_ALIGNMENT;
    return round->arena_bytes + work->graph->arena_bytes <= EXPRESS_ARENA_BYTES &&
           round->staged_bytes + staged <= ROUND_STAGING_BYTES &&
           round->in.count + work->input_count <= MAX_LISTED_COPIES &&
           round->out.count + 2 <= MAX_LISTED_COPIES;
}

static char *stage(struct round *round, uint64_t bytes)
{
    char *place = round->stream->ring + round->staged_bytes;
    round->staged_bytes += device_align(bytes);
    return place;
}

static void add_bounded_copy(struct copy_list *list, const void *to, const void *from, uint64_t bytes,
                             size_t element_bytes)
{
    if (bytes == 0)
        return;
    list->element_bytes[list->count] = (uint8_t)element_bytes;
    list->copies[list->count++] = (struct listed_copy){(void *)to, from, bytes};
}

static void add_copy(struct copy_list *list, const void *to, const void *from, uint64_t bytes)
{
    add_bounded_copy(list, to, from, bytes, 0);
}

static void add_member(struct round *round, struct work *work)
{
    const struct graph *graph = work->graph;
    struct member *member = &round->members[round->count++];
    member->work = work;
    member->arena = (char *)round->stream->base.arena + round->arena_bytes;
    round->arena_bytes += graph->arena_bytes;
    round->most_steps = MAX(round->most_steps, graph->step_count);
    round->is_direct &= is_direct(work);
    values_place(member->values, graph, work->inputs, member->arena, work->kept);

    uint64_t start_ns = work->bytes_in > 0 ? clock_ns() : 0;
    for (size_t i = 0; i < work->input_count; i++) {
        const struct host_span *span = &work->inputs[i].host;
        if (span->bytes > 0)
            // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the inputs are among the values
            add_copy(&round->in, member->values[i],
                     span->on_device ? span->memory
                                     : memcpy(stage(round, span->bytes), span->memory, span->bytes),
                     span->bytes);
    }
    work->upload_ns = work->bytes_in > 0 ? clock_ns() - start_ns : 0;

    const void **result = &member->values[graph->result_value];
    uint64_t bytes = array_bytes(&work->result);
    bool is_for_host = (work->bytes_out > 0 && !work->host.on_device) || work->result.rank == 0;
    member->staged_result = is_for_host ? stage(round, bytes) : NULL;
    if (work->host.on_device)
        add_copy(&round->out, work->host.memory, *result, bytes);
    if (work->kept && *result != work->kept)
        add_copy(&round->out, work->kept, *result, bytes);
    member->staged_size = graph_bounded_step(graph) ? (uint64_t *)stage(round, sizeof(uint64_t)) : NULL;
    if (member->staged_size)
        add_copy(&round->out, member->staged_size, work_size_address(work, member->arena), sizeof(uint64_t));
    if (is_direct(work))
        *result = member->staged_result;
    else if (member->staged_result)
        add_bounded_copy(&round->out, member->staged_result, *result, bytes,
                         member->staged_size ? dtype_size(work->result.dtype) : 0);
}

/* Each job's step at `position`, in one call for each op. */
static int launch_steps_at(struct round *round, size_t position, struct error *err)
{
    bool launched[MAX_BATCH] = {false};
    for (size_t first = 0; first < round->count; first++) {
        struct launch_item items[MAX_BATCH];
        size_t count = 0;
        for (size_t i = first; i < round->count && (i == first || count > 0); i++) {
            const struct member *member = &round->members[i];
            if (launched[i] || position >= member->work->graph->step_count)
                continue;
            const struct step *step = &member->work->graph->steps[position];
            if (count > 0 && (step->op != items[0].step->op || step->batchable != items[0].step->batchable))
                continue;
            items[count++] = (struct launch_item){step, step_memory_of(step, member->values, member->arena),
                                                  &round->stream->stamps[i].value};
            launched[i] = true;
        }
        if (count > 0 && cuda_launch(round->stream, items, count, err))
            return err->code;
    }
    return 0;
}

/* Watching mapped memory is quicker than asking the driver, but would never show a fault. */
static int await_stamp(struct cuda_stream *stream, const struct stamp *stamp, struct error *err)
{
    for (uint64_t give_up = clock_ns() + SPIN_NS; !__atomic_load_n(&stamp->value, __ATOMIC_ACQUIRE);
         spin_pause())
        if (clock_ns() >= give_up)
            return cuda_stream_wait(stream, stream->run_end, 0, err);
    return 0;
}

static struct stamp *stamp_of(const struct round *round, size_t member)
{
    return &round->stream->stamps[round->is_direct ? member : MAX_BATCH];
}

static int run(struct round *round, struct error *err)
{
    struct cuda_stream *stream = round->stream;
    for (size_t i = 0; i < round->count; i++)
        stamp_of(round, i)->value = 0;
    int failed =
        !round->is_direct &&
        cuda_check(copy_list_launch(&round->in, stream->round_clock, NULL, stream->handle), "copying", err);
    for (size_t position = 0; position < round->most_steps && !failed; position++)
        failed = launch_steps_at(round, position, err);
    if (!failed && !round->is_direct)
        failed = cuda_check(
            copy_list_launch(&round->out, stream->round_clock, &stamp_of(round, 0)->value, stream->handle),
            "copying", err);
    for (size_t i = 0; i < round->count; i++) { /* while the GPU works */
        const struct work *work = round->members[i].work;
        if (work->output == OUTPUT_HEAP && work->host.memory)
            prefetch_to_write(work->host.memory, work->bytes_out);
    }
    for (size_t i = 0; i < round->count && !failed; i++)
        failed = await_stamp(stream, stamp_of(round, i), err);
    return failed;
}

static void deliver(const struct member *member, uint64_t run_ns)
{
    struct work *work = member->work;
    work->run_ns = work->graph->step_count > 0 ? run_ns : 0;
    if ((member->staged_size && work_settle_size(work, *member->staged_size, &work->error)) ||
        work_begin_output(work, &work->error) || !member->staged_result)
        return;
    if (work->result.rank == 0)
        memcpy(&work->value, member->staged_result, dtype_size(work->result.dtype));
    if (work->bytes_out > 0 && work->host.memory && !work->host.on_device) {
        uint64_t start_ns = clock_ns();
        memcpy(work->host.memory, member->staged_result, work->bytes_out);
        work->download_ns = clock_ns() - start_ns;
    }
}

size_t cuda_run_round(struct stream *base, struct work *const *works, size_t count)
{
    struct device *device = base->device;
    struct round round;
    round.stream = cuda_stream_of(base);
    round.count = round.most_steps = round.arena_bytes = round.staged_bytes = round.in.count =
        round.out.count = 0;
    round.is_direct = true;
    uint64_t start_ns = clock_ns();
    cuda_enter(device);

    size_t taken = 0;
    for (; taken < count && has_room(&round, works[taken]); taken++) {
        struct work *work = works[taken];
        /* The round itself writes an output that is on the device, so from here it is too late to stop. */
        if (work->host.on_device ? work_begin_output(work, &work->error)
                                 : stop_check(&work->stop, &work->error))
            continue;
        if (work->kept_bytes > 0 && !work->kept &&
            device->ops->allocate(base, work->kept_bytes, &work->kept, &work->error))
            cuda_settle(base, &work->error);
        else
            add_member(&round, work);
    }

    struct error err;
    int failed = run(&round, &err);
    if (failed)
        cuda_settle(base, &err);
    for (size_t i = 0; i < round.count; i++) {
        if (failed)
            round.members[i].work->error = err;
        else
            deliver(&round.members[i], stamp_of(&round, i)->value - 1);
    }

    uint64_t end_ns = clock_ns();
    for (size_t i = 0; i < taken; i++) {
        struct work *work = works[i];
        work->started_ns = start_ns, work->left_ns = end_ns, work->busy_ns = (end_ns - start_ns) / taken;
        if (work->error.code && work->kept) {
            device->ops->release(device, base, work->kept, work->kept_bytes);
            work->kept = NULL;
        }
    }
    return taken;
}
