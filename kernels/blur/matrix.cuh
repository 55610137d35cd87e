// A u8 blur as two matrix products on the tensor cores. A block walks down a strip of the image, 16 rows a
// step. Each warp multiplies 16 by 16 tiles by a banded matrix of weights, which blurs their rows, and keeps
// the last few such products in registers. A second banded matrix times those blurs the columns. The first
// product comes out in just the layout that the second takes in.
//
// A Filter is the arithmetic, with its weights and history in registers. It has
//   PAD, DEPTH, TILES    the bytes that it reaches on each side, the steps that it keeps, and tiles a warp
//   Sum, BOX             as in Window
//   stored(weight)       a weight as the tensor cores will see it
//   column_scale(total)  what finish needs to know of a column
//   tile_left(tile)      where a warp's tile lies in the strip
//   push(rows)           blurs a step's rows into the history
//   finish(tile, ...)    four bytes of each of rows g and g + 8 of a tile
#pragma once

#include "kernels/blur/strip.cuh"
#include "kernels/blur/window.cuh"

#include <algorithm>

namespace blur
{

constexpr int TILE = 16, WARPS = STRIP_THREADS / 32;
constexpr int STAGES = 3; // steps of input in shared memory or on their way

// The weights as a Filter reads them while it builds its fragments.
template <class Sum>
struct Band {
    const Sum *along_row; // indexed by distance in bytes, either way: 0 between a channel's samples
    int radius, channels;
    int newest_top; // the first row of the newest step, counted from the first row of the results
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;

    // The first product's rows are a tile's columns, in an order that leaves a lane four neighbouring
    // results.
    __device__ Sum across(bool upper_half, int byte) const
    {
        return along_row[byte - (g / 2 * 4 + g % 2 + 2 * upper_half)];
    }

    __device__ Sum down(bool upper_half, int age, int row) const
    {
        int distance = abs(newest_top - age * STEP_ROWS + row - (g + 8 * upper_half));
        return distance <= radius ? along_row[distance * channels] : 0;
    }
};

// Byte `index` of each of four words.
__device__ inline unsigned pack_bytes(const unsigned (&words)[4], unsigned index)
{
    unsigned selector = 0x40 + 0x11 * index;
    return __byte_perm(__byte_perm(words[0], words[1], selector), __byte_perm(words[2], words[3], selector),
                       0x5410);
}

template <class Filter>
struct MatrixShared {
    static constexpr int PAD = Filter::PAD, WIDTH = WARPS * Filter::TILES * TILE, SPREAD = PAD + 2 * TILE;
    using Sum = typename Filter::Sum;
    typename Strip<WIDTH, PAD>::InRows in[STAGES];
    typename Strip<WIDTH, PAD>::OutRows out[2];
    Sum column_scales[WIDTH];
    Sum along_row[2 * SPREAD];
    Sum table[2 * (MATRIX_MAX_GAUSSIAN_RADIUS + 1)];
    int margin_sources[2 * PAD];
};

// Steps from a row's arrival until the results that it starts are complete.
__host__ __device__ inline int matrix_lag(int radius)
{
    return (2 * radius + STEP_ROWS - 1) / STEP_ROWS;
}

template <class Filter>
__global__ void __launch_bounds__(STRIP_THREADS, Filter::BLOCKS)
    blur_matrix(const uint8_t *in, uint8_t *out, blur_plan plan, TileGrid grid, int band_rows)
{
    using Shared = MatrixShared<Filter>;
    using Sum = typename Filter::Sum;
    extern __shared__ uint4 shared_chunks[];
    Shared &shared = *reinterpret_cast<Shared *>(shared_chunks);

    const Strip<Shared::WIDTH, Shared::PAD> strip(in, out, plan, grid, band_rows);
#pragma unroll 1
    for (int step = 0; step < STAGES - 1; step++)
        strip.start_load(shared.in[step], step);

    const int radius = plan.radius, channels = plan.image.channels, lag = matrix_lag(radius);
    const unsigned per_channel = 65536 / channels + 1; // divides the small numbers below, with a shift
    const Window<Sum, Filter::BOX> window(plan, shared.table);
    window.fill(plan, threadIdx.x, [](Sum weight) { return Filter::stored(weight); });
    strip.find_margin_sources(shared.margin_sources);
    __syncthreads();
    for (int i = threadIdx.x; i < 2 * Shared::SPREAD; i += STRIP_THREADS) {
        int bytes = abs(i - Shared::SPREAD), pixels = bytes * per_channel >> 16;
        shared.along_row[i] = pixels * channels == bytes && pixels <= radius ? window.weight(pixels) : 0;
    }
    const int left_pixel = strip.left / channels, left_channel = strip.left % channels;
    for (int i = threadIdx.x; i < Shared::WIDTH; i += STRIP_THREADS)
        shared.column_scales[i] = Filter::column_scale(
            window.total(left_pixel + int((left_channel + i) * per_channel >> 16), int(plan.image.width)));
    __syncthreads();

    const Band<Sum> band{shared.along_row + Shared::SPREAD, radius, channels, lag * STEP_ROWS - radius};
    Filter filter(band);
    const int lane = threadIdx.x % 32, steps = (strip.rows + STEP_ROWS - 1) / STEP_ROWS + lag;
    const bool has_columns = strip.left + Filter::tile_left(0) < strip.row_bytes;

#pragma unroll 1
    for (int step = 0, stage = 0;; step++, stage = stage == STAGES - 1 ? 0 : stage + 1) {
        await_copy_groups<STAGES - 2>();
        if (step < steps)
            strip.finish_load(shared.in[stage], step, shared.margin_sources);
        __syncthreads();
        strip.start_load(shared.in[stage == 0 ? STAGES - 1 : stage - 1], step + STAGES - 1);
        if (step > lag)
            strip.store(shared.out[(step - 1) % 2], (step - 1 - lag) * STEP_ROWS);
        if (step == steps)
            break;
        if (!has_columns)
            continue;

        // Fragments come two chunks at a time: rows 0 to 7 of both, then rows 8 to 15.
        filter.push(&shared.in[stage][lane / 16 * 8 + lane % 8][Filter::tile_left(0) / CHUNK + lane / 8 % 2]);
        if (step < lag)
            continue;
        const int y = strip.top + (step - lag) * STEP_ROWS + band.g, height = int(plan.image.height);
        const Sum row_totals[] = {window.total(y, height), window.total(y + 8, height)};
        filter.finish(row_totals, shared.column_scales + 4 * band.t, [&](int left, int half, unsigned bytes) {
            reinterpret_cast<unsigned *>(shared.out[step % 2][band.g + 8 * half])[left / 4 + band.t] = bytes;
        });
    }
}

// Tall bands waste less on their halos, while short ones fill the GPU and free it sooner.
inline int matrix_band_rows(const image &image, int64_t strips, int radius)
{
    constexpr int WANTED_BLOCKS = 1024;
    int lag = matrix_lag(radius);
    int64_t steps = image.batch * strips * divide_up(image.height, STEP_ROWS);
    return STEP_ROWS * std::clamp<int64_t>(steps / WANTED_BLOCKS, 2 * lag, std::min(8 * lag, 32));
}

// Launches the first of the filters that reaches far enough.
template <class Filter, class... Wider>
void launch_first_fit(const Launch &launch)
{
    using Shared = MatrixShared<Filter>;
    const blur_plan &plan = launch.plan;
    const image &image = plan.image;
    if constexpr (sizeof...(Wider) > 0)
        if (plan.radius * image.channels > Filter::PAD || matrix_lag(plan.radius) >= Filter::DEPTH)
            return launch_first_fit<Wider...>(launch);

    int64_t row_bytes = image.width * image.channels;
    int band_rows = matrix_band_rows(image, divide_up(row_bytes, Shared::WIDTH), plan.radius);
    TileGrid grid = tile_grid(row_bytes, Shared::WIDTH, image.height, band_rows);
    if (sizeof(Shared) > DEFAULT_SHARED_BYTES)
        cudaFuncSetAttribute(blur_matrix<Filter>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             sizeof(Shared));
    blur_matrix<Filter>
        <<<block_count(grid.strips, grid.bands, image.batch), STRIP_THREADS, sizeof(Shared), launch.stream>>>(
            static_cast<const uint8_t *>(launch.in), static_cast<uint8_t *>(launch.out), plan, grid,
            band_rows);
}

} // namespace blur
