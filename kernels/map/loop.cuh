// The loop of map's generated kernels: a block takes one tile, and a thread UNROLL packs of it.
#pragma once

#include "kernels/expr/source.cuh"
#include "kernels/map/launch.h"

// ROWS rows of COLUMNS packs. Neighbouring threads take neighbouring rows. A pack belongs to the row that it
// starts in.
template <class Source>
struct Tile {
    using Results = Pack<typename Source::Value, Source::WIDTH>;
    static constexpr uint32_t WIDTH = Source::WIDTH, UNROLL = Source::UNROLL, ROWS = Source::ROWS;
    static constexpr uint32_t COLUMNS = EXPR_BLOCK_THREADS * UNROLL / ROWS;
    static constexpr uint64_t NOWHERE = ~uint64_t(0) / 2;
    const map_launch &launch;

    PORTABLE static uint32_t row_of(int u)
    {
        return (threadIdx.x + u * EXPR_BLOCK_THREADS) % ROWS;
    }

    PORTABLE static uint32_t column_of(int u)
    {
        return (threadIdx.x + u * EXPR_BLOCK_THREADS) / ROWS;
    }

    // Where the thread's uth pack starts, which may be past the end.
    PORTABLE uint64_t first_of(int u) const
    {
        if constexpr (ROWS == 1)
            return (uint64_t(blockIdx.x) * COLUMNS + column_of(u)) * WIDTH;
        uint32_t band = blockIdx.x / launch.tiles_across, left = blockIdx.x - band * launch.tiles_across;
        uint64_t start = (uint64_t(band) * ROWS + row_of(u)) * launch.row_length;
        uint64_t first = ((start + WIDTH - 1) / WIDTH + uint64_t(left) * COLUMNS + column_of(u)) * WIDTH;
        return column_of(u) < COLUMNS && first < start + launch.row_length ? first : NOWHERE;
    }

    // Where one pack is not one word beside the last thread's, shared memory puts the words in order.
    PORTABLE void store(const Results (&results)[UNROLL], const uint64_t (&firsts)[UNROLL]) const
    {
        using Word = typename Results::Word;
        constexpr uint32_t WORDS = Results::WORDS, ROW_WORDS = COLUMNS * WORDS;
        if constexpr (ROWS == 1 && WORDS == 1) {
#pragma unroll
            for (int u = 0; u < UNROLL; u++)
                if (firsts[u] != NOWHERE)
                    results[u].store(launch.result, firsts[u]);
        } else {
            // Odd lengths spread a column over the banks.
            __shared__ Word words[ROWS][ROW_WORDS | 1];
            __shared__ typename Source::Index packs[ROWS][COLUMNS | 1]; // from 1; 0 is not to be stored
#pragma unroll
            for (int u = 0; u < UNROLL; u++) {
                if (column_of(u) >= COLUMNS)
                    continue;
                packs[row_of(u)][column_of(u)] = firsts[u] == NOWHERE ? 0 : firsts[u] + 1;
#pragma unroll
                for (int w = 0; w < WORDS; w++)
                    words[row_of(u)][column_of(u) * WORDS + w] = results[u].words[w];
            }
            __syncthreads();
#pragma unroll
            for (int n = 0; n < UNROLL * WORDS; n++) {
                uint32_t place = threadIdx.x + n * EXPR_BLOCK_THREADS, row = place / ROW_WORDS,
                         at = place % ROW_WORDS;
                auto first = row < ROWS ? packs[row][at / WORDS] : 0;
                auto *to = static_cast<typename Source::Value *>(launch.result) + first - 1;
                if (first)
                    reinterpret_cast<Word *>(to)[at % WORDS] = words[row][at];
            }
        }
    }
};

// The warp computes the packs that are irregular or cut short, an element to a thread.
template <class Source>
PORTABLE void map_singly(const Source &source, const Tile<Source> &tile, uint32_t left_over)
{
#pragma unroll 1
    for (uint32_t threads; (threads = __ballot_sync(~0u, left_over));) {
        uint32_t owner = __ffs(threads) - 1, lane = threadIdx.x % 32;
        uint64_t first = __shfl_sync(~0u, tile.first_of(left_over ? __ffs(left_over) - 1 : 0), owner);
        left_over &= left_over - (lane == owner);
#pragma unroll 1
        for (uint64_t index = first + lane; index < min(first + Source::WIDTH, tile.launch.count);
             index += 32)
            static_cast<typename Source::Value *>(tile.launch.result)[index] = value_at(source, index);
    }
}

template <class Source>
PORTABLE void map_tile(const Source &source, const map_launch &launch)
{
    constexpr int WIDTH = Source::WIDTH, UNROLL = Source::UNROLL;
    Tile<Source> tile{launch};
    if (WIDTH > 1 && launch.count < WIDTH) {
        source.fill_table();
        return map_singly(source, tile, tile.first_of(0) == 0);
    }

    // A thread that has no whole pack reads the first, so that no branch comes between the loads.
    typename Source::template Inputs<WIDTH> inputs[UNROLL];
    uint64_t firsts[UNROLL];
    uint32_t left_over = 0;
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        uint64_t first = tile.first_of(u);
        bool is_whole = first + WIDTH <= launch.count;
        inputs[u] = source.template load<WIDTH, true>(is_whole ? first : 0);
        firsts[u] = is_whole && inputs[u].is_regular ? first : tile.NOWHERE;
        left_over |= uint32_t(first < launch.count && firsts[u] != first) << u;
    }
    source.fill_table();

    typename Tile<Source>::Results results[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        typename Source::Value values[WIDTH];
#pragma unroll
        for (int k = 0; k < WIDTH; k++)
            values[k] = source.value(inputs[u], k);
        results[u] = results[u].of(values);
    }
    tile.store(results, firsts);
    if constexpr (WIDTH > 1)
        map_singly(source, tile, left_over);
}
