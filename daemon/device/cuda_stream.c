/* A CUDA stream: launching steps, and waiting for them. */
#include "daemon/device/cuda.h"

#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>

/* A wait polls for this long before it sleeps on an interrupt, which is slow to wake. */
#define POLL_NS (1500 * NS_PER_US)
/* Between two queries, so that other threads get the driver's lock. */
#define POLL_GAP_NS (1 * NS_PER_US)

/* The device is stuck if work takes this long, plus a nanosecond for each unit of its cost. */
#define PATIENCE_NS (60 * NS_PER_S)

static cudaError_t create_parts(struct cuda_stream *stream)
{
    int lowest, highest;
    bool express = stream->base.express;
    cudaError_t status = cudaDeviceGetStreamPriorityRange(&lowest, &highest);
    if (!status)
        status =
            cudaStreamCreateWithPriority(&stream->handle, cudaStreamNonBlocking, express ? highest : lowest);
    if (!status)
        status = cudaEventCreate(&stream->run_start);
    if (!status)
        status = cudaEventCreateWithFlags(&stream->run_end, cudaEventBlockingSync);
    for (int i = 0; i < COPIERS && !status; i++)
        status = cudaEventCreateWithFlags(&stream->copied[i], cudaEventBlockingSync | cudaEventDisableTiming);

    size_t ring_bytes = express ? EXPRESS_COPY_BYTES : COPIERS * COPY_PIECE_BYTES;
    if (!status)
        status = cudaMallocHost((void **)&stream->ring, ring_bytes);
    if (!status)
        status = cudaMallocHost((void **)&stream->scalars, MAX_BATCH * sizeof *stream->scalars);
    if (!status && express)
        status = cudaMalloc(&stream->base.arena, EXPRESS_ARENA_BYTES);
    return status;
}

struct stream *cuda_stream_open(struct device *device, bool express, struct error *err)
{
    struct cuda_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        (void)error_host_memory(err);
        return NULL;
    }
    if (stream_init(&stream->base, device, express, err) ||
        cuda_check(create_parts(stream), "creating a stream", err)) {
        cuda_stream_close(&stream->base);
        return NULL;
    }
    return &stream->base;
}

static void destroy_event(cudaEvent_t event)
{
    if (event)
        cudaEventDestroy(event);
}

void cuda_stream_close(struct stream *base)
{
    struct cuda_stream *stream = cuda_stream_of(base);
    stream_finish(base);
    cudaFree(base->arena);
    cudaFreeHost(stream->scalars);
    cudaFreeHost(stream->ring);
    for (int i = 0; i < COPIERS; i++)
        destroy_event(stream->copied[i]);
    destroy_event(stream->run_start);
    destroy_event(stream->run_end);
    if (stream->handle)
        cudaStreamDestroy(stream->handle);
    free(stream);
}

int cuda_event_wait(struct cuda_stream *stream, cudaEvent_t event, uint64_t cost, struct error *err)
{
    uint64_t now = clock_ns();
    uint64_t stop_polling = now + (cuda_of(stream->base.device)->may_spin ? POLL_NS : SPIN_NS);
    stream->base.overdue_ns = now + PATIENCE_NS + cost;

    cudaError_t status;
    while ((status = cudaEventQuery(event)) == cudaErrorNotReady) {
        if (now >= stop_polling) {
            status = cudaEventSynchronize(event);
            break;
        }
        for (uint64_t resume = clock_ns() + POLL_GAP_NS; (now = clock_ns()) < resume;)
            spin_pause();
    }
    stream->base.overdue_ns = 0;
    return cuda_check(status, "running the job", err);
}

int cuda_stream_wait(struct cuda_stream *stream, cudaEvent_t event, uint64_t cost, struct error *err)
{
    if (cuda_check(cudaEventRecord(event, stream->handle), "running the job", err))
        return err->code;
    return cuda_event_wait(stream, event, cost, err);
}

void cuda_settle(struct stream *stream, struct error *err)
{
    cuda_enter(stream->device);
    for (int i = 0; i < COPIERS; i++)
        cudaEventSynchronize(cuda_stream_of(stream)->copied[i]);
    /* An error that outlasts the failed call is one that lasts until the process ends. */
    cudaError_t status = cudaStreamSynchronize(cuda_stream_of(stream)->handle);
    if (status != cudaSuccess)
        error_format(err, ERR_DEVICE_LOST, "%s; the daemon is restarting, so reconnect",
                     cudaGetErrorString(status));
}

static int launch(struct cuda_stream *stream, const struct launch_item *items, size_t count,
                  struct error *err)
{
    const struct op *op = items[0].step->op;
    nvtxRangePushA(op->name);
    int failed = op->run_cuda(items, count, stream->handle, err);
    nvtxRangePop();
    return failed;
}

int cuda_run_steps(struct stream *base, const struct launch_item *items, size_t count, uint64_t *run_ns,
                   struct error *err)
{
    struct cuda_stream *stream = cuda_stream_of(base);
    uint64_t cost = 0;
    float ms = 0;
    cuda_enter(base->device);
    if (cuda_check(cudaEventRecord(stream->run_start, stream->handle), "starting the job", err))
        return err->code;
    for (size_t i = 0; i < count; i++) {
        struct launch_item alone = {items[i].step, items[i].memory, &stream->scalars[0].stamp};
        cost += MIN(alone.step->cost, ARRAY_MAX_BYTES);
        if (launch(stream, &alone, 1, err))
            return err->code;
    }
    if (cuda_stream_wait(stream, stream->run_end, cost, err) ||
        cuda_check(cudaEventElapsedTime(&ms, stream->run_start, stream->run_end), "timing the job", err))
        return err->code;
    *run_ns = (uint64_t)(ms * 1e6);
    return 0;
}

/* Watching mapped memory is quicker than asking the driver, but would never show a fault. */
static int await_stamp(struct cuda_stream *stream, const struct scalar_slot *slot, struct error *err)
{
    for (uint64_t give_up = clock_ns() + SPIN_NS; !__atomic_load_n(&slot->stamp, __ATOMIC_ACQUIRE);
         spin_pause())
        if (clock_ns() >= give_up)
            return cuda_stream_wait(stream, stream->run_end, 0, err);
    return 0;
}

int cuda_run_scalars(struct stream *base, struct scalar_step *steps, size_t count, struct error *err)
{
    struct cuda_stream *stream = cuda_stream_of(base);
    struct launch_item items[MAX_BATCH];
    for (size_t i = 0; i < count; i++) {
        stream->scalars[i].stamp = 0;
        items[i] = (struct launch_item){steps[i].step, steps[i].memory, &stream->scalars[i].stamp};
        items[i].memory.result = &stream->scalars[i].value;
    }

    cuda_enter(base->device);
    int failed = launch(stream, items, count, err);
    for (size_t i = 0; i < count && !failed; i++) {
        failed = await_stamp(stream, &stream->scalars[i], err);
        steps[i].value = stream->scalars[i].value;
        steps[i].run_ns = stream->scalars[i].stamp - 1;
    }
    return failed;
}
