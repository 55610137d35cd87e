#include "daemon/device/work.h"

#include <stdlib.h>

void work_measure(struct work *work, const struct device *device)
{
    const struct graph *graph = work->graph;
    for (const struct work_input *input = work->inputs; input < work->inputs + work->input_count; input++) {
        work->bytes_in += input->resident ? 0 : input->bytes;
        work->uses_file |= !input->resident && !input->host.memory;
    }

    uint64_t result_bytes = array_bytes(&work->result);
    uint64_t steps_cost = graph->step_count == 0 ? 2 * result_bytes : graph->cost;
    if (work->output == OUTPUT_KEPT)
        work->kept_bytes = device_align(MAX(result_bytes, 1));
    else
        work->bytes_out = result_bytes;
    work->uses_file |= work->output == OUTPUT_SPAN && !work->host.memory;
    work->cost = steps_cost + (work->bytes_in + work->bytes_out) * device->copy_cost;
    work->small = steps_cost <= device->express_cost && graph->arena_bytes <= EXPRESS_ARENA_BYTES &&
                  MAX(work->bytes_in, work->bytes_out) <= EXPRESS_COPY_BYTES && !work->uses_file;
}

/* A work in progress. */
struct run {
    struct work *work;
    struct stream *stream;
    const struct device_ops *ops;
    char *arena;
    const void *values[MAX_JOB_VALUES];
};

static int run_allocate(struct run *run, struct error *err)
{
    static _Alignas(DEVICE_ALIGNMENT) char nothing; /* where an empty arena is */
    struct work *work = run->work;
    const struct graph *graph = work->graph;
    run->arena = run->stream->express ? run->stream->arena : &nothing;
    if ((!run->stream->express && graph->arena_bytes > 0 &&
         run->ops->allocate(run->stream, graph->arena_bytes, (void **)&run->arena, err)) ||
        (work->kept_bytes > 0 && run->ops->allocate(run->stream, work->kept_bytes, &work->kept, err)))
        return err->code;

    for (size_t i = 0; i < graph->value_count; i++)
        run->values[i] = run->arena + graph->values[i].offset;
    if (work->kept)
        run->values[graph->result_value] = work->kept;
    return 0;
}

static int run_upload(struct run *run, struct error *err)
{
    struct work *work = run->work;
    for (size_t i = 0; i < work->input_count; i++) {
        const struct work_input *input = &work->inputs[i];
        if (input->resident)
            run->values[i] = input->memory;
        else if (span_check_readable(&input->host, err) ||
                 run->ops->transfer(run->stream, TO_DEVICE, (void *)run->values[i], &input->host, err))
            return err->code;
    }
    work->upload_ns = work->bytes_in > 0 ? clock_ns() - work->started_ns : 0;
    return 0;
}

static int run_steps(struct run *run, struct error *err)
{
    struct work *work = run->work;
    const struct graph *graph = work->graph;
    const void *result = run->values[graph->result_value];
    if (work->kept && result != work->kept && array_bytes(&work->result) > 0)
        return run->ops->duplicate(run->stream, work->kept, result, array_bytes(&work->result), err);
    if (graph->step_count == 0)
        return 0;

    for (size_t i = graph->input_count; i < graph->value_count; i++)
        run->values[i] = run->values[graph->values[i].holder];
    struct launch_item items[MAX_STEPS];
    for (size_t i = 0; i < graph->step_count; i++)
        items[i] = (struct launch_item){&graph->steps[i],
                                        .memory = step_memory_of(&graph->steps[i], run->values, run->arena)};
    if (stream_check_wanted(run->stream, err))
        return err->code;
    return run->ops->run_steps(run->stream, items, graph->step_count, &work->run_ns, err);
}

static int deliver_value(struct work *work, struct error *err)
{
    return work->output == OUTPUT_SPAN ? span_write(&work->host, 0, &work->value, work->bytes_out, err) : 0;
}

static int run_download(struct run *run, struct error *err)
{
    struct work *work = run->work;
    void *result = (void *)run->values[work->graph->result_value];
    uint64_t start = clock_ns();
    if (work->result.rank == 0) {
        struct host_span value = {.memory = (char *)&work->value, .bytes = dtype_size(work->result.dtype)};
        if (run->ops->transfer(run->stream, TO_HOST, result, &value, err) || deliver_value(work, err))
            return err->code;
    } else if (work->bytes_out > 0) {
        work->host.bytes = work->bytes_out;
        if (work->output == OUTPUT_HEAP && !(work->host.memory = malloc(work->bytes_out)))
            return error_host_memory(err);
        if (run->ops->transfer(run->stream, TO_HOST, result, &work->host, err))
            return err->code;
    }
    work->download_ns = work->bytes_out > 0 ? clock_ns() - start : 0;
    return 0;
}

void work_execute(struct work *work, struct stream *stream)
{
    struct device *device = stream->device;
    struct run run = {.work = work, .stream = stream, .ops = device->ops};
    struct error *err = &work->error;
    work->started_ns = clock_ns();
    stream->abandoned = &work->abandoned;

    bool failed =
        run_allocate(&run, err) || run_upload(&run, err) || run_steps(&run, err) || run_download(&run, err);
    if (failed && run.ops->settle)
        run.ops->settle(stream, err);
    if (failed && work->kept) {
        run.ops->release(device, stream, work->kept, work->kept_bytes);
        work->kept = NULL;
    }
    if (!stream->express && work->graph->arena_bytes > 0 && run.arena)
        run.ops->release(device, stream, run.arena, work->graph->arena_bytes);

    stream->abandoned = NULL;
    work->busy_ns = clock_ns() - work->started_ns;
}

bool work_is_scalar(const struct work *work)
{
    return work->graph->step_count == 1 && work->graph->steps[0].batchable && work->result.rank == 0 &&
           work->input_count == 1 && work->inputs[0].resident && work->output != OUTPUT_KEPT;
}

void work_execute_scalars(struct work *const *works, size_t count, struct stream *stream)
{
    const struct device_ops *ops = stream->device->ops;
    struct scalar_step steps[MAX_BATCH];
    for (size_t i = 0; i < count; i++) {
        const void *const *input = &works[i]->inputs[0].memory;
        steps[i] =
            (struct scalar_step){works[i]->graph->steps, .memory = {*input, input, .slice = WHOLE_STEP}};
    }

    struct error err;
    uint64_t start = clock_ns();
    int failed = ops->run_scalars(stream, steps, count, &err);
    if (failed)
        ops->settle(stream, &err);
    uint64_t busy_ns = clock_ns() - start;

    for (size_t i = 0; i < count; i++) {
        struct work *work = works[i];
        work->started_ns = start;
        work->busy_ns = busy_ns / count;
        if (failed) {
            work->error = err;
            continue;
        }
        work->value = steps[i].value;
        work->run_ns = steps[i].run_ns;
        deliver_value(work, &work->error);
    }
}
