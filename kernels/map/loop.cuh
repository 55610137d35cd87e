// The loop of map's generated kernels: a block takes one tile, and a thread UNROLL packs of it.
#pragma once

#include "kernels/expr/source.cuh"
#include "kernels/map/launch.h"

// ROWS rows of COLUMNS packs. Neighbouring threads take neighbouring rows. A pack belongs to the row that it
// starts in.
template <class Source>
struct Tile {
    using Index = typename Source::Index;
    using Results = Pack<typename Source::Value, Source::WIDTH>;
    static constexpr uint32_t WIDTH = Source::WIDTH, UNROLL = Source::UNROLL, ROWS = Source::ROWS;
    static constexpr uint32_t ACROSS = EXPR_BLOCK_THREADS / ROWS, COLUMNS = ACROSS * UNROLL; // threads, packs
    static constexpr Index NOWHERE = ~Index(0);

    const map_launch &launch;
    uint32_t row = threadIdx.x % ROWS, column = threadIdx.x / ROWS; // of the thread's first pack
    Index start, end;                                               // of its packs, and of their row

    PORTABLE Tile(const map_launch &launch, uint32_t block) : launch(launch)
    {
        if constexpr (ROWS == 1) {
            start = (Index(block) * COLUMNS + column) * WIDTH;
            end = launch.count;
        } else {
            uint32_t band = block / launch.tiles_across, left = block - band * launch.tiles_across;
            Index row_start = (Index(band) * ROWS + row) * Index(launch.row_length);
            start = ((row_start + WIDTH - 1) / WIDTH + Index(left) * COLUMNS + column) * WIDTH;
            end = column < ACROSS && row_start < Index(launch.count) ? row_start + launch.row_length : 0;
        }
    }

    PORTABLE Index first_of(int u) const
    {
        return start + u * ACROSS * WIDTH;
    }

    // Where one pack is not one word beside the last thread's, shared memory puts the words in order.
    PORTABLE void store(const Results (&results)[UNROLL], const Index (&firsts)[UNROLL]) const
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
            __shared__ Index places[ROWS][COLUMNS | 1];
#pragma unroll
            for (int u = 0; u < UNROLL && column < ACROSS; u++) {
                places[row][column + u * ACROSS] = firsts[u];
#pragma unroll
                for (int w = 0; w < WORDS; w++)
                    words[row][(column + u * ACROSS) * WORDS + w] = results[u].words[w];
            }
            __syncthreads();
#pragma unroll
            for (uint32_t done = 0; done < ROWS * ROW_WORDS; done += EXPR_BLOCK_THREADS) {
                uint32_t word = done + threadIdx.x, line = word / ROW_WORDS, at = word % ROW_WORDS;
                Index first = line < ROWS ? places[line][at / WORDS] : NOWHERE;
                auto *to = static_cast<typename Source::Value *>(launch.result) + first;
                if (first != NOWHERE)
                    reinterpret_cast<Word *>(to)[at % WORDS] = words[line][at];
            }
        }
    }
};

// Returns a bit for each of the thread's packs that is irregular or cut short, and so still to do. Those read
// the array's first pack meanwhile, so that no branch comes between the loads.
template <class Source>
PORTABLE uint32_t map_packs(const Source &source, const Tile<Source> &tile)
{
    constexpr int WIDTH = Source::WIDTH, UNROLL = Source::UNROLL;
    using Index = typename Source::Index;
    typename Source::template Inputs<WIDTH> inputs[UNROLL];
    Index firsts[UNROLL];
    uint32_t left_over = 0;
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
        Index first = tile.first_of(u);
        bool is_whole = first < tile.end && first + WIDTH <= Index(tile.launch.count);
        inputs[u] = source.template load<WIDTH, true>(is_whole ? first : 0);
        is_whole &= inputs[u].is_regular;
        firsts[u] = is_whole ? first : tile.NOWHERE;
        left_over |= uint32_t(!is_whole && first < tile.end) << u;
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
    return left_over;
}

template <class Source>
PORTABLE void map_tile(const Source &source, const map_launch &launch, uint32_t block)
{
    using Index = typename Source::Index;
    Tile<Source> tile(launch, block);
    // An array of less than a pack has no table either.
    uint32_t left_over = launch.count >= Source::WIDTH ? map_packs(source, tile) : tile.start < tile.end;

    // The warp shares out what is left, an element to a thread.
#pragma unroll 1
    for (uint32_t threads; Source::WIDTH > 1 && (threads = __ballot_sync(~0u, left_over));) {
        uint32_t owner = __ffs(threads) - 1, lane = threadIdx.x % 32;
        Index first = __shfl_sync(~0u, tile.first_of(__ffs(left_over) - 1), owner);
        left_over &= left_over - (lane == owner);
#pragma unroll 1
        for (Index index = first + lane; index < min(first + Source::WIDTH, Index(launch.count)); index += 32)
            static_cast<typename Source::Value *>(launch.result)[index] = value_at(source, index);
    }
}
