#include "daemon/device/work.h"

#include "daemon/base/stock.h"
#include "daemon/device/batch.h"

#include <stdlib.h>

/* Even alone, a long job pauses this often, so that what it has used is charged. */
#define MAX_STAY_NS (50 * NS_PER_MS)

/* A bounded result that is kept moves to a block of its own size if that is this many times smaller. */
enum { LEAST_SHRINKING = 4 };

void work_measure(struct work *work, const struct device *device)
{
    const struct graph *graph = work->graph;
    uint64_t result_bytes = array_bytes(&work->result), batch_bytes = 0, decoding_bytes = 0;
    uint64_t launched_cost = graph->cost;
    bool has_batch = false, is_bounded = graph_bounded_step(graph);
    for (const struct input *input = work->inputs; input < work->inputs + work->input_count; input++) {
        const struct batch *batch = input->batch;
        work->bytes_in += batch ? batch->bytes_in : input->host.bytes;
        work->cost += batch ? batch->upload_cost : transfer_cost(device, &input->host, input->host.bytes);
        work->uses_file |= batch ? batch->uses_file : input_is_uploaded(input) && !input->host.memory;
        if (!batch)
            continue;
        has_batch = true;
        launched_cost += batch->cost;
        batch_bytes = MAX(batch_bytes, batch_memory_bytes(batch));
        decoding_bytes = MAX(decoding_bytes, batch->decoding_bytes);
    }

    uint64_t steps_cost = graph->step_count == 0 && !has_batch ? 2 * result_bytes : launched_cost;
    if (work->output == OUTPUT_KEPT)
        work->kept_bytes = device_align(MAX(result_bytes, 1));
    else
        work->bytes_out = result_bytes;
    work->uses_file |= work->output == OUTPUT_SPAN && !work->host.memory;
    work->cost += steps_cost + transfer_cost(device, &work->host, work->bytes_out);
    work->is_long = launched_cost > device->slice_cost || decoding_bytes > 0;
    work->arena_bytes = graph->arena_bytes + batch_bytes;
    /* A round makes room for its results before it knows their sizes. */
    work->small = steps_cost <= device->express_cost && work->arena_bytes <= EXPRESS_ARENA_BYTES &&
                  MAX(work->bytes_in, is_bounded ? result_bytes : work->bytes_out) <= EXPRESS_COPY_BYTES &&
                  !work->uses_file && !has_batch && !(is_bounded && work->host.on_device);
    work->cost_is_rough = work->is_long || has_batch || (is_bounded && !work->small) ||
                          (device->measures_cost && graph->step_count > 0);
    work->memory_bytes = work->kept_bytes;
    if (!work->small) /* the express stream has an arena of its own */
        work->memory_bytes +=
            work->arena_bytes + decoding_bytes + (is_bounded ? work->kept_bytes / LEAST_SHRINKING : 0);
}

int work_settle_size(struct work *work, uint64_t size, struct error *err)
{
    work->result.shape[0] = MIN(size, work->result.shape[0]);
    work->bytes_out = work->output == OUTPUT_KEPT ? 0 : array_bytes(&work->result);
    return work->check_room(work, err);
}

int work_begin_output(struct work *work, struct error *err)
{
    if (!work_stop(work, ""))
        return stop_check(&work->stop, err);
    work->host.bytes = work->bytes_out;
    if (work->output == OUTPUT_HEAP && work->result.rank > 0 && work->bytes_out > 0 && !work->host.memory &&
        !(work->host.memory = malloc(stock_size(work->bytes_out))))
        return error_host_memory(err);
    return 0;
}

/* A work's time on a stream. */
struct stay {
    struct work *work;
    struct stream *stream;
    const struct device_ops *ops;
    uint64_t began_ns;
    const void *values[MAX_JOB_VALUES];
    struct launch_item *items; /* with room for the graph's steps */
};

static int allocate(struct stay *stay, struct error *err)
{
    static _Alignas(DEVICE_ALIGNMENT) char nothing; /* where an empty arena is */
    struct work *work = stay->work;
    uint64_t arena_bytes = work->arena_bytes;
    if (stay->stream->express || arena_bytes == 0)
        work->arena = stay->stream->express ? stay->stream->arena : &nothing;
    else if (stay->ops->allocate(stay->stream, arena_bytes, (void **)&work->arena, err))
        return err->code;
    return work->kept_bytes > 0 && !work->kept
               ? stay->ops->allocate(stay->stream, work->kept_bytes, &work->kept, err)
               : 0;
}

static int upload(struct stay *stay, struct error *err)
{
    struct work *work = stay->work;
    for (size_t i = 0; i < work->input_count; i++) {
        const struct input *input = &work->inputs[i];
        if (input_is_uploaded(input) &&
            (span_check_readable(&input->host, err) ||
             stay->ops->transfer(stay->stream, TO_DEVICE, (void *)stay->values[i], &input->host, err)))
            return err->code;
        work->cost_done += input->batch
                               ? input->batch->upload_cost
                               : transfer_cost(stay->stream->device, &input->host, input->host.bytes);
    }
    work->upload_ns = work->bytes_in > 0 ? clock_ns() - work->started_ns : 0;
    return 0;
}

static bool must_pause(const struct stay *stay)
{
    return stay->work->is_long &&
           (stay->stream->device->contended || clock_ns() - stay->began_ns >= MAX_STAY_NS);
}

/* Runs at least a slice, if any is left. */
static int run_launches(struct stay *stay, struct launches *launches, struct error *err)
{
    struct work *work = stay->work;
    const struct device *device = stay->stream->device;
    if (launches->next == launches->count)
        return 0;
    do {
        const struct launch_item *items = launches->items + launches->next;
        uint64_t cost = 0;
        size_t count = launches_take_slice(launches, device, &cost);
        if (stop_check(&work->stop, err) ||
            stay->ops->start_steps(stay->stream, items, count, work->is_long, &work->run_ns, err))
            return err->code;
        work->cost_done += device->measures_cost ? stay->stream->measured_cost : cost;
    } while (launches->next < launches->count && !must_pause(stay));
    if (stay->ops->await_steps && stay->ops->await_steps(stay->stream, &work->run_ns, err))
        return err->code;
    work->paused = launches->next < launches->count;
    return 0;
}

static int run_batch(struct stay *stay, struct batch *batch, const void *result, struct error *err)
{
    struct work *work = stay->work;
    batch->result = (char *)result;
    batch->memory = work->arena + work->graph->arena_bytes;
    while (batch->stage != BATCH_DONE) {
        if (run_launches(stay, &batch->launches, err))
            return err->code;
        if (work->paused)
            return 0;
        uint64_t start_ns = clock_ns();
        if (stop_check(&work->stop, err) || batch_advance(batch, stay->stream, err))
            return err->code;
        work->upload_ns += clock_ns() - start_ns;
        work->awaited_batch = batch->stage == BATCH_AWAITS_HOST ? batch : NULL;
        if ((work->paused = work->awaited_batch || (batch->first > batch->items && must_pause(stay))))
            return 0;
    }
    return 0;
}

static int run_steps(struct stay *stay, struct error *err)
{
    struct work *work = stay->work;
    for (size_t i = 0; i < work->input_count; i++) {
        struct batch *batch = work->inputs[i].batch;
        if (batch && run_batch(stay, batch, stay->values[i], err))
            return err->code;
        if (work->paused)
            return 0;
    }
    const void *result = stay->values[work->graph->result_value];
    if (work->kept && result != work->kept && array_bytes(&work->result) > 0)
        return stay->ops->duplicate(stay->stream, work->kept, result, array_bytes(&work->result), err);

    work->launches.items = stay->items;
    work->launches.count = work->graph->step_count;
    for (size_t i = work->launches.next; i < work->launches.count; i++) {
        const struct step *step = &work->graph->steps[i];
        stay->items[i] = (struct launch_item){step, step_memory_of(step, stay->values, work->arena), NULL};
    }
    return run_launches(stay, &work->launches, err);
}

static int shrink_kept(struct stay *stay, struct error *err)
{
    struct work *work = stay->work;
    uint64_t bytes = array_bytes(&work->result), block_bytes = device_align(MAX(bytes, 1));
    void *block;
    if (work->small || block_bytes > work->kept_bytes / LEAST_SHRINKING)
        return 0;
    if (stay->ops->allocate(stay->stream, block_bytes, &block, err))
        return err->code;
    int failed = stay->ops->duplicate(stay->stream, block, work->kept, bytes, err);
    if (failed && stay->ops->settle)
        stay->ops->settle(stay->stream, err);
    stay->ops->release(stay->stream->device, stay->stream, work->kept, work->kept_bytes);
    work->kept = block;
    work->kept_bytes = block_bytes;
    return failed;
}

static int fetch_size(struct stay *stay, struct error *err)
{
    struct work *work = stay->work;
    uint64_t size = 0;
    struct host_span span = {.memory = (char *)&size, .bytes = sizeof size};
    if (stay->ops->transfer(stay->stream, TO_HOST, work_size_address(work, work->arena), &span, err) ||
        work_settle_size(work, size, err))
        return err->code;
    return work->kept ? shrink_kept(stay, err) : 0;
}

static int download(struct stay *stay, struct error *err)
{
    struct work *work = stay->work;
    void *result = (void *)stay->values[work->graph->result_value];
    uint64_t start = clock_ns();
    if ((graph_bounded_step(work->graph) && fetch_size(stay, err)) || work_begin_output(work, err))
        return err->code;
    if (work->result.rank == 0) {
        struct host_span value = {.memory = (char *)&work->value, .bytes = dtype_size(work->result.dtype)};
        if (stay->ops->transfer(stay->stream, TO_HOST, result, &value, err))
            return err->code;
    }
    if (work->bytes_out > 0 && (work->result.rank > 0 || work->output == OUTPUT_SPAN) &&
        stay->ops->transfer(stay->stream, TO_HOST, result, &work->host, err))
        return err->code;
    work->download_ns = work->bytes_out > 0 ? clock_ns() - start : 0;
    work->cost_done += transfer_cost(stay->stream->device, &work->host, work->bytes_out);
    return 0;
}

static int advance(struct stay *stay, struct error *err)
{
    struct work *work = stay->work;
    bool is_new = !work->paused;
    work->paused = false;
    if (is_new)
        work->started_ns = stay->began_ns;
    if (stop_check(&work->stop, err) || (is_new && allocate(stay, err)))
        return err->code;
    values_place(stay->values, work->graph, work->inputs, work->arena, work->kept);
    if ((is_new && upload(stay, err)) || run_steps(stay, err))
        return err->code;
    return work->paused ? 0 : download(stay, err);
}

void work_execute(struct work *work, struct stream *stream)
{
    struct device *device = stream->device;
    struct launch_item items[MAX_GRAPH_STEPS];
    struct stay stay = {work, stream, device->ops, .began_ns = clock_ns(), .items = items};
    stream->stop = &work->stop;
    work->cost_done = 0;

    int failed = advance(&stay, &work->error);
    if (failed && stay.ops->settle)
        stay.ops->settle(stream, &work->error);
    if (failed && work->kept) {
        stay.ops->release(device, stream, work->kept, work->kept_bytes);
        work->kept = NULL;
    }
    if (!work->paused && !stream->express && work->arena_bytes > 0 && work->arena)
        stay.ops->release(device, stream, work->arena, work->arena_bytes);

    stream->stop = NULL;
    work->launches.items = NULL;
    work->left_ns = clock_ns();
    work->busy_ns = work->left_ns - stay.began_ns;
}
