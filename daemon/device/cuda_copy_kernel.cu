#include "daemon/device/cuda_copy_kernel.h"

namespace
{

constexpr unsigned THREADS = 256;

__global__ void copy_bytes(char *__restrict__ to, const char *__restrict__ from, size_t bytes)
{
    size_t at = (blockIdx.x * size_t(THREADS) + threadIdx.x) * sizeof(uint4);
    if (at + sizeof(uint4) <= bytes)
        *reinterpret_cast<uint4 *>(to + at) = *reinterpret_cast<const uint4 *>(from + at);
    else
        for (; at < bytes; at++)
            to[at] = from[at];
}

} // namespace

cudaError_t copy_kernel_launch(void *to, const void *from, size_t bytes, cudaStream_t stream)
{
    constexpr size_t block_bytes = THREADS * sizeof(uint4);
    copy_bytes<<<(bytes + block_bytes - 1) / block_bytes, THREADS, 0, stream>>>(
        static_cast<char *>(to), static_cast<const char *>(from), bytes);
    return cudaGetLastError();
}

cudaError_t copy_kernel_probe(void)
{
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, copy_bytes);
}
