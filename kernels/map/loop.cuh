// The loop of map's generated kernels: a block takes one tile, and a thread UNROLL packs of it.
#pragma once

#include "kernels/expr/source.cuh"
#include "kernels/map/launch.h"

template <class Source>
PORTABLE void map_tile(const Source &source, const map_launch &launch)
{
    using Value = typename Source::Value;
    constexpr int WIDTH = Source::WIDTH, UNROLL = Source::UNROLL;
    constexpr uint32_t STEP = EXPR_BLOCK_THREADS * WIDTH, TILE = STEP * UNROLL;
    uint64_t first = uint64_t(blockIdx.x) * TILE + threadIdx.x * WIDTH;
    if (first >= launch.count)
        return;
    uint32_t left = min(launch.count - first, uint64_t(TILE));

    // A pack that starts within the array ends within its padding.
    typename Source::template Inputs<WIDTH> inputs[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
        inputs[u] = source.template load<WIDTH>(u * STEP < left ? first + u * STEP : first);
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        Value values[WIDTH];
#pragma unroll
        for (int k = 0; k < WIDTH; k++)
            values[k] = source.value(inputs[u], k, first + u * STEP + k);
        if (u * STEP + WIDTH <= left) {
            Pack<Value, WIDTH>::store(launch.result, first + u * STEP, values);
            continue;
        }
#pragma unroll
        for (int k = 0; k < WIDTH - 1; k++)
            if (u * STEP + k < left)
                static_cast<Value *>(launch.result)[first + u * STEP + k] = values[k];
        return;
    }
}
