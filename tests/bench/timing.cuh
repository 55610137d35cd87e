// What the CUDA peers share: checked calls, random data and timing by the device's clock.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <cuda_runtime.h>

inline void check(cudaError_t status)
{
    if (status != cudaSuccess) {
        fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
        exit(1);
    }
}

static __global__ void fill_random(uint64_t *words, size_t count)
{
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    uint64_t mixed = (i + 1) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 31) * 0xd6e8feb86659fd93;
    if (i < count)
        words[i] = mixed ^ mixed >> 32;
}

inline void *random_bytes(size_t bytes)
{
    size_t count = (bytes + 7) / 8;
    uint64_t *words;
    check(cudaMalloc(&words, count * 8));
    fill_random<<<(count + 255) / 256, 256>>>(words, count);
    check(cudaDeviceSynchronize());
    return words;
}

// The median time of `work`, which enqueues on the default stream, with a wait after each run as a job has.
template <class Work>
double median_us(Work work, int runs = 15)
{
    const int warm_ups = 2;
    cudaEvent_t start, end;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    std::vector<float> times(warm_ups + runs);
    for (float &ms : times) {
        check(cudaEventRecord(start));
        work();
        check(cudaEventRecord(end));
        check(cudaEventSynchronize(end));
        check(cudaEventElapsedTime(&ms, start, end));
    }
    check(cudaEventDestroy(start));
    check(cudaEventDestroy(end));
    std::sort(times.begin() + warm_ups, times.end());
    return times[warm_ups + runs / 2] * 1000.0;
}
