#include "daemon/device/cuda_copy_kernel.h"

#include "kernels/runtime/instructions.cuh"

#include <algorithm>

struct round_clock {
    unsigned long long opened_ns, closing_ns;
    unsigned blocks_done;
};

namespace
{

constexpr unsigned THREADS = 256, BLOCK_BYTES = THREADS * sizeof(uint4), MAX_BLOCKS_IN_A_ROUND = 128;

__host__ __device__ size_t past_vector(const void *address)
{
    return reinterpret_cast<uintptr_t>(address) % sizeof(uint4);
}

/* Reads no word that holds none of the vector's bytes. */
__device__ uint4 load_vector(const char *from)
{
    size_t past = past_vector(from);
    if (past == 0)
        return *reinterpret_cast<const uint4 *>(from);
    const unsigned *words = reinterpret_cast<const unsigned *>(from - past % 4);
    unsigned shift = past % 4 * 8, last = shift ? words[4] : 0;
    return {__funnelshift_r(words[0], words[1], shift), __funnelshift_r(words[1], words[2], shift),
            __funnelshift_r(words[2], words[3], shift), __funnelshift_r(words[3], last, shift)};
}

/* `place` counts from the aligned address at or before `to`. */
__device__ void copy_vector(char *__restrict__ to, const char *__restrict__ from, size_t place, size_t bytes)
{
    size_t head = past_vector(to), at = place - head;
    if (place >= head && at + sizeof(uint4) <= bytes)
        *reinterpret_cast<uint4 *>(to + at) = from ? load_vector(from + at) : uint4{};
    else
        for (size_t i = 0; i < sizeof(uint4); i++)
            if (place + i >= head && at + i < bytes)
                to[at + i] = from ? from[at + i] : 0;
}

__global__ void copy_listed(const __grid_constant__ copy_list list, round_clock *clock, uint64_t *stamp)
{
    volatile round_clock *times = clock;
    if (stamp && blockIdx.x + blockIdx.y + threadIdx.x == 0)
        times->closing_ns = device_clock_ns();
    const auto &copy = list.copies[blockIdx.y];
    size_t bytes = blockIdx.y < list.count ? copy.bytes : 0;
    if (size_t each = bytes > 0 ? list.element_bytes[blockIdx.y] : 0)
        bytes = min(bytes, *static_cast<const uint64_t *>(list.copies[blockIdx.y - 1].from) * each);
    for (size_t at = blockIdx.x * BLOCK_BYTES + threadIdx.x * sizeof(uint4);
         at < past_vector(copy.to) + bytes; at += gridDim.x * BLOCK_BYTES)
        copy_vector(static_cast<char *>(copy.to), static_cast<const char *>(copy.from), at, bytes);
    if (!clock)
        return;
    __syncthreads();
    if (threadIdx.x > 0)
        return;
    if (!stamp) {
        atomicMax(&clock->opened_ns, device_clock_ns());
        return;
    }
    __threadfence_system();
    unsigned last = gridDim.x * gridDim.y - 1;
    if (atomicInc(&clock->blocks_done, last) != last)
        return;
    __threadfence_system();
    *static_cast<volatile uint64_t *>(stamp) =
        1 + max(int64_t(times->closing_ns - times->opened_ns), int64_t(0));
}

} // namespace

cudaError_t round_clock_create(round_clock **clock, cudaStream_t stream)
{
    cudaError_t status = cudaMalloc(clock, sizeof **clock);
    return status ? status : cudaMemsetAsync(*clock, 0, sizeof **clock, stream);
}

cudaError_t copy_list_launch(const copy_list *list, round_clock *clock, uint64_t *stamp, cudaStream_t stream)
{
    size_t most = 1;
    for (unsigned i = 0; i < list->count; i++)
        most = std::max(most, past_vector(list->copies[i].to) + list->copies[i].bytes);
    dim3 grid(
        std::min<size_t>((most + BLOCK_BYTES - 1) / BLOCK_BYTES, clock ? MAX_BLOCKS_IN_A_ROUND : INT32_MAX),
        std::max(list->count, 1u));
    void *arguments[] = {const_cast<copy_list *>(list), &clock, &stamp};
    return cudaLaunchKernel((const void *)copy_listed, grid, THREADS, arguments, 0, stream);
}

cudaError_t copy_kernel_launch(void *to, const void *from, size_t bytes, cudaStream_t stream)
{
    copy_list list = {1, {{to, from, bytes}}, {}};
    return copy_list_launch(&list, nullptr, nullptr, stream);
}

cudaError_t copy_kernel_probe(void)
{
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, copy_listed);
}
