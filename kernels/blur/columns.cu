// The first of two passes: the undivided sums down each column, for any radius.
#include "kernels/blur/window.cuh"

#include <algorithm>

namespace blur
{
namespace
{

constexpr int RUN = 16, THREADS = 256;
constexpr int MAX_RUNS = 64; // down one column of a block, in the narrowest images

struct Tiling {
    int width, runs;
};

template <class T, bool BOX>
__global__ void __launch_bounds__(THREADS)
    blur_columns(const __grid_constant__ Arrays arrays, TileGrid grid, blur_plan plan, Tiling tiling)
{
    using Sum = SumOf<T, BOX>;
    const T *in = arrays.in<T>();
    Sum *out = arrays.out<Sum>();
    extern __shared__ int64_t shared[];
    const int height = tiling.runs * RUN, offset_count = height + 2 * plan.radius;
    const Window<Sum, BOX> window(plan, reinterpret_cast<Sum *>(shared + offset_count));

    const image &image = plan.image;
    const int64_t row_samples = image.width * image.channels, top = int64_t(grid.band()) * height;
    window.fill(plan, threadIdx.x);
    fill_row_offsets<T>(shared, offset_count, top - plan.radius, plan);
    __syncthreads();

    const int first = threadIdx.x / tiling.width * RUN;
    const int64_t x = int64_t(grid.strip()) * tiling.width + threadIdx.x % tiling.width;
    if (first >= height || top + first >= image.height || x >= row_samples)
        return;
    const int64_t column = grid.image() * image.height * row_samples + x;
    Sum sums[RUN];
    sum_column_run(sums, window, in + column, shared + first, Sum(plan.prescale));

    const int rows = int(min(image.height - top - first, int64_t(RUN)));
    out += column + (top + first) * row_samples;
#pragma unroll
    for (int i = 0; i < RUN; i++, out += row_samples)
        if (i < rows)
            *out = sums[i];
}

// A warp across and as tall as can be, so that the runs share their rows in the cache.
Tiling plan_tiling(const image &image)
{
    int64_t row_samples = image.width * image.channels;
    int runs = std::min<int64_t>(
        {int64_t(divide_up(image.height, RUN)), MAX_RUNS, THREADS / std::min(row_samples, 32L)});
    int width = std::min<int64_t>(row_samples, std::max(THREADS / runs / 32, 1) * 32);
    return {width, runs};
}

} // namespace

void launch_columns(const Launch &launch)
{
    const blur_plan &plan = launch.plan;
    Tiling tiling = plan_tiling(plan.image);
    with_types(plan, [&](auto sample, auto box) {
        using T = decltype(sample);
        using Sum = SumOf<T, box>;
        size_t shared_bytes = (tiling.runs * RUN + 2 * plan.radius) * sizeof(int64_t) +
                              Window<Sum, box>::table_size(plan.radius) * sizeof(Sum);
        launch.run(blur_columns<T, box>,
                   tile_grid(plan.image.width * plan.image.channels, tiling.width, plan.image.height,
                             tiling.runs * RUN),
                   plan.image.batch, divide_up(tiling.width * tiling.runs, 32) * 32, shared_bytes, plan,
                   tiling);
    });
}

} // namespace blur
