// Sends each item to its method, and holds the simplest: the gather.
#include "kernels/resize/launch.cuh"
#include "kernels/runtime/cuda_check.h"

namespace resize
{
namespace
{

constexpr int THREADS = 256, ROWS = 16;

struct Gather {
    resize_axis axes[2];
    taps *tables[2];
    pitches from, to;
    unsigned channels;
    Grid grid;
};

__global__ void __launch_bounds__(THREADS) find_nearest(const __grid_constant__ Gather job)
{
    int output = blockIdx.x * THREADS + threadIdx.x;
    const resize_axis &axis = job.axes[blockIdx.y];
    if (output < axis.outputs)
        job.tables[blockIdx.y][output].first = axis_nearest(&axis, axis_walk(&axis, output));
}

// A thread copies a column of samples.
template <class Sample>
__global__ void __launch_bounds__(THREADS)
    gather(const void *x, void *result, const __grid_constant__ Gather job)
{
    Place place = job.grid.place();
    unsigned column = place.x * THREADS + threadIdx.x;
    if (column >= job.to.row)
        return;
    int top = place.y * ROWS, rows = min(ROWS, job.axes[1].outputs - top);
    auto *from = static_cast<const Sample *>(x) + place.image * job.from.image +
                 job.tables[0][column / job.channels].first * job.channels + column % job.channels;
    auto *to = static_cast<Sample *>(result) + place.image * job.to.image + top * job.to.row + column;
    Sample samples[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        samples[r] = __ldg(from + int64_t(job.tables[1][top + min(r, rows - 1)].first) * int(job.from.row));
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        if (r < rows)
            to[r * int(job.to.row)] = samples[r];
}

void launch_gather(const resize_plan &plan, const step_memory &memory, cudaStream_t stream)
{
    const resize_pass &across = plan.passes[0], &down = plan.passes[1];
    Gather job = {
        {across.axis, down.axis},
        {in_scratch<taps>(memory, plan.tables[0].taps), in_scratch<taps>(memory, plan.tables[1].taps)},
        across.from,
        down.to,
        unsigned(plan.image.channels),
        Grid::of(divide_up(down.to.row, THREADS), divide_up(down.axis.outputs, ROWS), plan.image.batch,
                 memory.slice, 0, 1)};
    dim3 tables(divide_up(larger(across.axis.outputs, down.axis.outputs), THREADS), 2);
    if (memory.slice.index == 0)
        find_nearest<<<tables, THREADS, 0, stream>>>(job);
    void (*const kernels[])(const void *, void *, Gather) = {gather<uint8_t>, gather<uint16_t>,
                                                             gather<uint32_t>, gather<uint64_t>};
    auto kernel = kernels[__builtin_ctz(dtype_size(plan.image.dtype))];
    if (job.grid.blocks)
        kernel<<<job.grid.blocks, THREADS, 0, stream>>>(memory.x, memory.result, job);
}

} // namespace
} // namespace resize

int resize_run_cuda(const launch_item *items, size_t count, cudaStream_t stream, error *err)
{
    const launch_item *together[MAX_BATCH];
    unsigned gathered = 0;
    for (const launch_item *item = items; item < items + count; item++) {
        const resize_plan &plan = resize::plan_of(*item);
        if (plan.method == RESIZE_MATRIX)
            together[gathered++] = item;
        else if (plan.method == RESIZE_SUMS)
            resize::launch_sums(plan, item->memory, stream);
        else
            resize::launch_gather(plan, item->memory, stream);
    }
    if (gathered)
        resize::launch_matrix(together, gathered, stream);
    return cuda_check(cudaGetLastError(), "launching resize", err);
}
