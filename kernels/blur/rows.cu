// The pass along the rows, for any radius, which also divides. It reads the columns' sums, or the samples
// themselves if there is no vertical pass.
#include "kernels/blur/mean.cuh"
#include "kernels/blur/window.cuh"

#include <algorithm>

namespace blur
{
namespace
{

constexpr int RUN = 17; // odd, so that neighbouring runs start in different banks
constexpr int THREADS = 256;

// A block takes `runs` runs of `channels` channels in each of `rows` rows. The grid's images are its groups
// of channels.
struct Tiling {
    int channels, runs, rows;

    __host__ __device__ int row_size(int radius) const
    {
        return (runs * RUN + 2 * radius) * channels;
    }
};

template <class T, bool BOX>
__global__ void __launch_bounds__(THREADS)
    blur_rows(const __grid_constant__ Arrays arrays, TileGrid grid, blur_plan plan, Tiling tiling)
{
    using Sum = SumOf<T, BOX>;
    const void *source = arrays.in<void>();
    T *out = arrays.out<T>();
    using WideSum = std::conditional_t<std::is_integral_v<Sum>, int64_t, Sum>;
    extern __shared__ int64_t shared[];
    Sum *table = reinterpret_cast<Sum *>(shared);
    const Window<Sum, BOX> window(plan, table);
    window.fill(plan, threadIdx.x);

    const image &image = plan.image;
    const int stride = tiling.channels, runs = tiling.runs;
    const int channel = threadIdx.x % stride, run = threadIdx.x / stride % runs;
    const int local_row = threadIdx.x / stride / runs;
    const int64_t row = int64_t(grid.band()) * tiling.rows + local_row;
    const int64_t left = int64_t(grid.strip()) * runs * RUN;
    const int64_t start = row * image.width * image.channels + grid.image() * stride + channel;
    const bool active = local_row < tiling.rows && row < image.batch * image.height;
    Sum *line = table + window.table_size(plan.radius) + local_row * tiling.row_size(plan.radius) + channel;

    const auto load_line = [&](const auto *in, Sum prescale) {
        const int places = runs * RUN + 2 * plan.radius;
        const int64_t origin = left - plan.radius;
        const int first = int(max(-origin, int64_t(0))),
                  end = int(min(image.width - origin, int64_t(places)));
        const auto *from = in + start + origin * image.channels;
#pragma unroll 8
        for (int i = first + run; i < end; i += runs)
            line[i * stride] = widen(__ldg(from + i * image.channels), prescale);
#pragma unroll 1
        for (int outside = run; outside < places - (end - first); outside += runs) {
            int i = outside < first ? outside : outside + end - first;
            int64_t x = border_source(plan.border, origin + i, image.width);
            line[i * stride] = x < 0 ? 0 : widen(in[start + x * image.channels], prescale);
        }
    };
    if (active && (plan.vertical || std::is_same_v<T, Sum>))
        load_line(static_cast<const Sum *>(source), plan.vertical ? 1 : plan.prescale);
    else if (active)
        load_line(static_cast<const T *>(source), 1);
    __syncthreads();

    const int64_t x = left + run * RUN;
    const bool has_run = active && x < image.width;
    Sum *own = line + run * RUN * stride;
    WideSum sums[RUN];
    if (has_run)
        sum_run(sums, window, [&](int i) { return WideSum(own[i * stride]); });
    __syncthreads();
    if (has_run) {
        Sum row_total = plan.prescale;
        if (plan.vertical)
            row_total *= window.total(image.batch == 1 ? row : row % image.height, image.height);
        // Only the distances to the ends matter, and only up to the radius.
        const int near = int(min(x, int64_t(plan.radius)));
        const int length = near + int(min(image.width - x, int64_t(plan.radius + RUN)));
#pragma unroll
        for (int i = 0; i < RUN; i++)
            *reinterpret_cast<T *>(own + i * stride) =
                mean_of<T>(sums[i], row_total * window.total(near + i, length));
    }
    __syncthreads();

    if (active) {
        const int width = int(min(image.width - left, int64_t(runs * RUN)));
        out += start + left * image.channels;
#pragma unroll 4
        for (int i = run; i < width; i += runs)
            out[i * image.channels] = *reinterpret_cast<T *>(line + i * stride);
    }
}

// `room` is the Sums that fit in shared memory.
Tiling plan_tiling(const image &image, int radius, int room)
{
    Tiling tiling{};
    tiling.channels =
        (2 * radius + THREADS / image.channels * RUN) * image.channels <= room ? image.channels : 1;
    int most_runs = std::min(THREADS / tiling.channels, (room / tiling.channels - 2 * radius) / RUN);
    int64_t strips = divide_up(image.width, most_runs * RUN), rows = image.batch * image.height;
    tiling.runs = divide_up(image.width, strips * RUN);
    tiling.rows =
        std::min<int64_t>({rows, THREADS / (tiling.channels * tiling.runs), room / tiling.row_size(radius)});
    return tiling;
}

} // namespace

void launch_rows(const Launch &launch)
{
    const blur_plan &plan = launch.plan;
    with_types(plan, [&](auto sample, auto box) {
        using T = decltype(sample);
        using Sum = SumOf<T, box>;
        int table_size = Window<Sum, box>::table_size(plan.radius);
        Tiling tiling = plan_tiling(plan.image, plan.radius, DEFAULT_SHARED_BYTES / sizeof(Sum) - table_size);
        launch.run(
            blur_rows<T, box>,
            tile_grid(plan.image.width, tiling.runs * RUN, plan.image.batch * plan.image.height, tiling.rows),
            plan.image.channels / tiling.channels,
            divide_up(tiling.channels * tiling.runs * tiling.rows, 32) * 32,
            (table_size + tiling.rows * tiling.row_size(plan.radius)) * sizeof(Sum), plan, tiling);
    });
}

} // namespace blur
