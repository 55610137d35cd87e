// [batch, rows, columns] to [batch, columns, rows], coalesced however narrow the matrices are.
#pragma once

#include "kernels/op.h"

#include <algorithm>

constexpr unsigned TRANSPOSE_THREADS = 256, TRANSPOSE_SIDE = 64,
                   TRANSPOSE_TILE = TRANSPOSE_SIDE * TRANSPOSE_SIDE;

// A tile is part of one matrix, or several whole ones.
struct Transposition {
    uint64_t batch, rows, columns;
    unsigned tile_batch, tile_rows, tile_columns;
    unsigned down, across; // tiles

    Transposition(uint64_t matrices, uint64_t height, uint64_t width)
        : batch(matrices), rows(height), columns(width)
    {
        tile_rows = std::min(rows, TRANSPOSE_TILE / std::min<uint64_t>(columns, TRANSPOSE_SIDE));
        tile_columns = std::min<uint64_t>(columns, TRANSPOSE_TILE / tile_rows);
        down = divide_up(rows, tile_rows);
        across = divide_up(columns, tile_columns);
        tile_batch = down == 1 && across == 1 ? TRANSPOSE_TILE / (tile_rows * tile_columns) : 1;
    }
};

// Exact for numbers up to TRANSPOSE_TILE.
struct SmallDivisor {
    unsigned reciprocal;

    __device__ explicit SmallDivisor(unsigned divisor) : reciprocal(((1u << 31) + divisor - 1) / divisor)
    {
    }
    __device__ unsigned divide(unsigned number) const
    {
        return __umulhi(2 * number, reciprocal);
    }
};

template <class Bits>
__global__ __launch_bounds__(TRANSPOSE_THREADS) void transpose_tiles(const Bits *__restrict__ from,
                                                                     Bits *__restrict__ to,
                                                                     Transposition shape,
                                                                     unsigned first_block)
{
    unsigned block = first_block + blockIdx.x;
    __shared__ Bits tile[TRANSPOSE_TILE + TRANSPOSE_TILE / TRANSPOSE_SIDE];
    auto padded = [](unsigned i) { return i + i / TRANSPOSE_SIDE; };
    uint64_t left = uint64_t(block % shape.across) * shape.tile_columns;
    uint64_t top = uint64_t(block / shape.across % shape.down) * shape.tile_rows;
    uint64_t matrix = uint64_t(block / shape.across / shape.down) * shape.tile_batch;
    unsigned width = min(shape.columns - left, uint64_t(shape.tile_columns));
    unsigned height = min(shape.rows - top, uint64_t(shape.tile_rows));
    unsigned count = min(shape.batch - matrix, uint64_t(shape.tile_batch)) * height * width;
    SmallDivisor by_width(width), by_height(height);

    from += (matrix * shape.rows + top) * shape.columns + left;
#pragma unroll 8
    for (unsigned i = threadIdx.x; i < count; i += TRANSPOSE_THREADS) {
        unsigned row = by_width.divide(i);
        tile[padded(i)] = from[row * shape.columns + (i - row * width)];
    }
    __syncthreads();
    to += (matrix * shape.columns + left) * shape.rows + top;
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < count; i += TRANSPOSE_THREADS) {
        unsigned column = by_height.divide(i), row = i - column * height, which = by_width.divide(column);
        to[column * shape.rows + row] = tile[padded((which * (height - 1) + row) * width + column)];
    }
}

// One of a step's launches in a row, within a slice.
struct Phase {
    struct slice slice;
    unsigned index, count;

    part part_of(uint64_t blocks) const
    {
        return slice_part(slice, index, count, blocks, 1);
    }

    Phase next() const
    {
        return {slice, index + 1, count};
    }
};

template <class Bits>
void transpose_as(const void *from, void *to, const Transposition &shape, Phase phase, cudaStream_t stream)
{
    part blocks = phase.part_of(divide_up(shape.batch, shape.tile_batch) * shape.down * shape.across);
    if (blocks.count > 0)
        transpose_tiles<<<blocks.count, TRANSPOSE_THREADS, 0, stream>>>(
            static_cast<const Bits *>(from), static_cast<Bits *>(to), shape, blocks.first);
}

inline void transpose(const void *from, void *to, enum dtype dtype, const Transposition &shape, Phase phase,
                      cudaStream_t stream)
{
    size_t size = dtype_size(dtype);
    auto launch = size == 1   ? transpose_as<uint8_t>
                  : size == 2 ? transpose_as<uint16_t>
                  : size == 4 ? transpose_as<uint32_t>
                              : transpose_as<uint64_t>;
    launch(from, to, shape, phase, stream);
}
