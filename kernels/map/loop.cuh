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

    // Near the end. The code of a long expression, which is not unrolled, appears only here.
    if (WIDTH * UNROLL == 1 || first + (UNROLL - 1) * STEP + WIDTH > launch.count) {
#pragma unroll 1
        for (uint32_t n = 0; n < WIDTH * UNROLL; n++) {
            uint64_t index = first + n / WIDTH * STEP + n % WIDTH;
            if (index >= launch.count)
                break;
            static_cast<Value *>(launch.result)[index] = value_at(source, index);
        }
        return;
    }

    typename Source::template Inputs<WIDTH> inputs[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
        inputs[u] = source.template load<WIDTH>(first + u * STEP);
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        Value values[WIDTH];
#pragma unroll
        for (int k = 0; k < WIDTH; k++)
            values[k] = source.value(inputs[u], k, first + u * STEP + k);
        Pack<Value, WIDTH>::store(launch.result, first + u * STEP, values);
    }
}
