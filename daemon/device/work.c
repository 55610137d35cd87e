#include "daemon/device/work.h"

#include <stdlib.h>

/* With no steps, an input that is to be kept is uploaded straight into its buffer. */
static bool uploads_into_kept(const struct work *work, size_t input)
{
    return input == 0 && work->step_count == 0 && work->output == OUTPUT_KEPT;
}

static bool writes_kept(const struct work *work, size_t step)
{
    return step + 1 == work->step_count && work->output == OUTPUT_KEPT;
}

static uint64_t arena_take(struct work *work, uint64_t bytes)
{
    uint64_t offset = work->arena_bytes;
    work->arena_bytes += device_align(bytes);
    return offset;
}

void work_lay_out(struct work *work, const struct device *device)
{
    for (size_t i = 0; i < work->input_count; i++) {
        struct work_input *input = &work->inputs[i];
        if (input->resident)
            continue;
        work->bytes_in += input->bytes;
        work->uses_file |= !input->host.memory;
        if (!uploads_into_kept(work, i))
            input->arena_offset = arena_take(work, input->bytes);
    }

    uint64_t result_bytes = array_bytes(&work->result), scratch_bytes = 0, slot_bytes[2] = {0, 0};
    uint64_t steps_cost = work->step_count == 0 ? 2 * result_bytes : 0;
    for (size_t i = 0; i < work->step_count; i++) {
        steps_cost += MIN(work->steps[i].cost, ARRAY_MAX_BYTES);
        scratch_bytes = MAX(scratch_bytes, work->steps[i].scratch_bytes);
        if (!writes_kept(work, i))
            slot_bytes[i % 2] = MAX(slot_bytes[i % 2], array_bytes(&work->steps[i].result));
    }
    work->scratch_offset = arena_take(work, scratch_bytes);
    work->slot_offsets[0] = arena_take(work, slot_bytes[0]);
    work->slot_offsets[1] = arena_take(work, slot_bytes[1]);

    if (work->output == OUTPUT_KEPT)
        work->kept_bytes = device_align(MAX(result_bytes, 1));
    else
        work->bytes_out = result_bytes;
    work->uses_file |= work->output == OUTPUT_SPAN && !work->host.memory;
    work->cost = steps_cost + (work->bytes_in + work->bytes_out) * device->copy_cost;
    work->small = steps_cost <= device->express_cost && work->arena_bytes <= EXPRESS_ARENA_BYTES &&
                  MAX(work->bytes_in, work->bytes_out) <= EXPRESS_COPY_BYTES && !work->uses_file;
}

/* A work in progress. */
struct run {
    struct work *work;
    struct stream *stream;
    const struct device_ops *ops;
    char *arena;
    const void *operands[OPERAND_COUNT]; /* x ends as the result */
};

static int run_allocate(struct run *run, struct error *err)
{
    /* Even empty arrays get an address, since NULL marks an absent operand. */
    static _Alignas(DEVICE_ALIGNMENT) char nothing;
    struct work *work = run->work;
    run->arena = run->stream->express ? run->stream->arena : &nothing;
    if (!run->stream->express && work->arena_bytes > 0 &&
        run->ops->allocate(run->stream, work->arena_bytes, (void **)&run->arena, err))
        return err->code;
    return work->kept_bytes > 0 ? run->ops->allocate(run->stream, work->kept_bytes, &work->kept, err) : 0;
}

static int run_upload(struct run *run, struct error *err)
{
    struct work *work = run->work;
    for (size_t i = 0; i < work->input_count; i++) {
        const struct work_input *input = &work->inputs[i];
        void *to = uploads_into_kept(work, i) ? work->kept : run->arena + input->arena_offset;
        run->operands[OPERAND_SRC + i] = input->resident ? input->memory : to;
        if (!input->resident && (span_check_readable(&input->host, err) ||
                                 run->ops->transfer(run->stream, TO_DEVICE, to, &input->host, err)))
            return err->code;
    }
    run->operands[OPERAND_X] = run->operands[OPERAND_SRC];
    work->upload_ns = work->bytes_in > 0 ? clock_ns() - work->started_ns : 0;
    return 0;
}

static int run_steps(struct run *run, struct error *err)
{
    struct work *work = run->work;
    const struct work_input *first = &work->inputs[0];
    if (work->step_count == 0 && work->kept && first->resident && first->bytes > 0)
        return run->ops->duplicate(run->stream, work->kept, first->memory, first->bytes, err);
    if (work->step_count == 0)
        return 0;

    struct step_memory memory[MAX_STEPS];
    for (size_t i = 0; i < work->step_count; i++) {
        memcpy(memory[i].operands, run->operands, sizeof run->operands);
        memory[i].scratch = run->arena + work->scratch_offset;
        memory[i].result = writes_kept(work, i) ? work->kept : run->arena + work->slot_offsets[i % 2];
        run->operands[OPERAND_X] = memory[i].result;
    }
    if (stream_check_wanted(run->stream, err))
        return err->code;
    return run->ops->run_steps(run->stream, work->steps, memory, work->step_count, &work->run_ns, err);
}

static int deliver_value(struct work *work, struct error *err)
{
    return work->output == OUTPUT_SPAN ? span_write(&work->host, 0, &work->value, work->bytes_out, err) : 0;
}

static int run_download(struct run *run, struct error *err)
{
    struct work *work = run->work;
    void *result = (void *)run->operands[OPERAND_X];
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
    if (!stream->express && work->arena_bytes > 0 && run.arena)
        run.ops->release(device, stream, run.arena, work->arena_bytes);

    stream->abandoned = NULL;
    work->busy_ns = clock_ns() - work->started_ns;
}

bool work_is_scalar(const struct work *work)
{
    return work->step_count == 1 && work->steps[0].batchable && work->result.rank == 0 &&
           work->input_count == 1 && work->inputs[0].resident && work->output != OUTPUT_KEPT;
}

void work_execute_scalars(struct work *const *works, size_t count, struct stream *stream)
{
    const struct device_ops *ops = stream->device->ops;
    struct scalar_step steps[MAX_BATCH];
    for (size_t i = 0; i < count; i++) {
        const void *input = works[i]->inputs[0].memory;
        steps[i] = (struct scalar_step){works[i]->steps, .memory.operands = {input, input}};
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
