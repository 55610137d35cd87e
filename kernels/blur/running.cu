// An integer box from running sums, whose cost hardly grows with the radius. A block walks down a strip a row
// at a time. Each thread keeps the sums of 16 columns, adding the row that enters the window and subtracting
// the one that leaves. The block takes their prefix sums along the row, and each result is the difference of
// two. Prefix sums may wrap, since the differences fit 31 bits.
#include "kernels/blur/chunk.cuh"
#include "kernels/blur/launch.cuh"
#include "kernels/blur/mean.cuh"
#include "kernels/runtime/vector.cuh"

#include <algorithm>

namespace blur
{
namespace
{

constexpr int RUN = 16, MAX_THREADS = 256;
constexpr int PREFETCH_ROWS = 4;

struct Tiling {
    TileGrid grid;
    int runs, halo_runs; // of results in a strip, and on each side of them
    int rows;
};

// Loads a thread's run from any row. T is unsigned, and stands for i16 too.
template <class T>
struct RunLoader {
    static constexpr int CHUNKS = RUN * sizeof(T) / CHUNK, PER_WORD = 4 / sizeof(T);

    // As it arrives: `shift` bytes into the chunks.
    struct Run {
        uint4 chunks[CHUNKS + 1];
        int shift;
    };

    const blur_plan &plan;
    const T *image;
    int first, row_samples;
    const int *sources; // the sample of a row that stands for each of the run's, if it crosses an edge
    bool blank;

    __device__ Run load(int y) const
    {
        Run run{};
        if (unsigned(y) >= unsigned(plan.image.height))
            y = int(border_source(plan.border, y, plan.image.height));
        if (y < 0 || blank)
            return run;
        const T *row = image + uint64_t(unsigned(y)) * unsigned(row_samples);
        if (!sources) {
            run.shift = uintptr_t(row) % CHUNK;
            const uint4 *from = reinterpret_cast<const uint4 *>(uintptr_t(row + first) / CHUNK * CHUNK);
#pragma unroll
            for (int i = 0; i <= CHUNKS; i++)
                if (i < CHUNKS || run.shift)
                    run.chunks[i] = __ldg(from + i);
            return run;
        }
        unsigned samples[RUN];
#pragma unroll
        for (int i = 0; i < RUN; i++)
            samples[i] = sources[i] < 0 ? 0 : __ldg(row + sources[i]);
#pragma unroll
        for (int i = 0; i < CHUNKS; i++)
            run.chunks[i] = pack_chunk<T>(samples + i * 4 * PER_WORD);
        return run;
    }

    __device__ void prefetch(int y) const
    {
        if (unsigned(y) < unsigned(plan.image.height) && !blank && !sources)
            prefetch_to_l2(image + uint64_t(unsigned(y)) * unsigned(row_samples) + first);
    }

    __device__ void add(int (&sums)[RUN], const Run &run, int8_t factor) const
    {
#pragma unroll
        for (int i = 0; i < CHUNKS; i++) {
            uint4 chunk = run.chunks[i];
            if (row_samples * sizeof(T) % CHUNK != 0)
                chunk = shift_chunks(chunk, run.chunks[i + 1], run.shift);
            const unsigned words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
            const auto add_as = [&](auto sample) {
#pragma unroll
                for (int k = 0; k < 4 * PER_WORD; k++) {
                    int &sum = sums[i * 4 * PER_WORD + k];
                    sum = add_sample<decltype(sample)>(sum, words[k / PER_WORD], k % PER_WORD, factor);
                }
            };
            if (sizeof(T) == 2 && plan.image.dtype == DTYPE_I16)
                add_as(int16_t());
            else
                add_as(T());
        }
    }
};

// values[i] becomes values[(i + by) % C].
template <int C>
__device__ void rotate(unsigned (&values)[C], int by)
{
    if constexpr (RUN % C != 0) {
        static_assert(C == 3);
        const unsigned old[] = {values[0], values[1], values[2], values[0], values[1]};
#pragma unroll
        for (int i = 0; i < C; i++)
            values[i] = by == 0 ? old[i] : by == 1 ? old[i + 1] : old[i + 2];
    }
}

// Writes each channel's prefix sums along the block's row to `run`, which is this thread's part of them. It
// holds one barrier, before it writes.
template <int C>
__device__ __forceinline__ void scan_row(unsigned *run, const int (&columns)[RUN],
                                         unsigned (&warp_totals)[MAX_THREADS / 32][C])
{
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, first_channel = threadIdx.x * RUN % C;
    unsigned own[C] = {};
#pragma unroll
    for (int i = 0; i < RUN; i++)
        own[i % C] += columns[i];
    rotate(own, (C - first_channel) % C);

    unsigned before[C];
#pragma unroll
    for (int c = 0; c < C; c++) {
        unsigned total = scan_warp(own[c]);
        if (lane == 31)
            warp_totals[warp][c] = total;
        before[c] = total - own[c];
    }
    __syncthreads();
#pragma unroll
    for (int c = 0; c < C; c++)
        before[c] += sum_warp(lane < warp ? warp_totals[lane][c] : 0);

    rotate(before, first_channel);
#pragma unroll
    for (int i = 0; i < RUN; i++)
        run[i] = before[i % C] += columns[i];
}

template <class T, int C>
__global__ void __launch_bounds__(MAX_THREADS, 3)
    blur_running(const T *__restrict__ in, T *__restrict__ out, blur_plan plan, Tiling tiling)
{
    using Loader = RunLoader<T>;
    constexpr int PITCH = RUN + 1; // between runs, so that they start in different banks
    __shared__ unsigned prefixes[MAX_THREADS * PITCH], warp_totals[MAX_THREADS / 32][C];
    __shared__ int sources[MAX_THREADS][PITCH];
    __shared__ uint4 staged[MAX_THREADS * Loader::CHUNKS + 1];

    const int radius = plan.radius, taps = 2 * radius + 1, reach = radius * C;
    const int width = int(plan.image.width), height = int(plan.image.height), row_samples = width * C;
    const int left = tiling.grid.strip() * tiling.runs * RUN,
              right = min(left + tiling.runs * RUN, row_samples);
    const int top = tiling.grid.band() * tiling.rows, bottom = min(top + tiling.rows, height);
    const int own_run = threadIdx.x - tiling.halo_runs, first = left + own_run * RUN;
    const int64_t start = tiling.grid.image() * plan.image.height * row_samples;

    const bool outside = first + RUN <= 0 || first >= row_samples;
    Loader loader{plan,    in + start,
                  first,   row_samples,
                  nullptr, first >= right + reach || (outside && border_is_blank(plan.border))};
    if (!loader.blank && (first < 0 || first + RUN > row_samples)) {
        loader.sources = sources[threadIdx.x];
#pragma unroll 1
        for (int i = 0; i < RUN; i++) {
            constexpr int BIAS = MAX_THREADS * RUN; // in pixels, to divide a positive number
            int sample = first + i + BIAS * C;
            sources[threadIdx.x][i] =
                int(border_source(plan.border, sample / C - BIAS, width)) * C + sample % C;
        }
    }

    const bool inside = plan.border == BORDER_INSIDE, aligned = row_samples * sizeof(T) % CHUNK == 0;
    const bool has_results = own_run >= 0 && first < right;
    const bool cut = inside && (first < reach || first + RUN > row_samples - reach);
    const auto count_at = [&](int at, int length) {
        return inside ? min(at, radius) + min(max(length - 1 - at, 0), radius) + 1 : taps;
    };
    const float inverse = 1.0f / (taps * taps);
    unsigned *run = prefixes + threadIdx.x * PITCH;
    out += start + int64_t(top) * row_samples + left;
    int columns[RUN] = {};
    typename Loader::Run entering{}, other{};
    // Each round adds the two rows that the last one loaded. Until the first window is full both enter it.
#pragma unroll 1
    for (int y = top - radius - 1; y < bottom; y++) {
        loader.add(columns, entering, 1);
        loader.add(columns, other, y > top ? -1 : 1);
        if (y + 1 < bottom) {
            const int next = y + 1 + radius - max(top - y - 1, 0);
            entering = loader.load(next);
            other = {};
            if (y >= top - radius)
                other = loader.load(y < top ? next - 1 : y - radius);
            if (next + PREFETCH_ROWS < bottom + radius) {
                loader.prefetch(next + PREFETCH_ROWS);
                if (y < top)
                    loader.prefetch(next + PREFETCH_ROWS - 1);
            }
        }
        if (y < top)
            continue;
        scan_row<C>(run, columns, warp_totals);
        __syncthreads();

        if (has_results) {
            unsigned means[RUN];
#pragma unroll
            for (int i = 0; i < RUN; i++) {
                const int ahead = i + reach, behind = i - reach - C;
                means[i] = run[ahead + (ahead >> 4)] - run[behind + (behind >> 4)];
            }
            const int rows = count_at(y, height);
            if (cut) {
#pragma unroll
                for (int i = 0; i < RUN; i++)
                    means[i] = rounded_mean(int(means[i]), rows * count_at(unsigned(first + i) / C, width));
            } else if (sizeof(T) == 1 && rows == taps && taps * taps < SMALL_MEAN_MAX_COUNT) {
#pragma unroll
                for (int i = 0; i < RUN; i++)
                    means[i] = small_mean(means[i], inverse);
            } else {
#pragma unroll
                for (int i = 0; i < RUN; i++)
                    means[i] = rounded_mean(int(means[i]), rows * taps);
            }
#pragma unroll
            for (int i = 0; i < Loader::CHUNKS; i++) {
                const uint4 chunk = pack_chunk<T>(means + i * RUN / Loader::CHUNKS);
                if (!aligned)
                    staged[own_run * Loader::CHUNKS + i] = chunk;
                else if (i == 0 || first + RUN <= right)
                    reinterpret_cast<uint4 *>(out)[own_run * Loader::CHUNKS + i] = chunk;
            }
        }
        if (!aligned) {
            __syncthreads();
            store_unaligned<Loader::CHUNKS>(reinterpret_cast<uint8_t *>(out), staged,
                                            (right - left) * sizeof(T), threadIdx.x, blockDim.x);
        }
        out += row_samples;
    }
}

// Tall bands waste less on their first sums, while short ones fill the GPU and free it sooner.
int running_band_rows(const image &image, int64_t strips)
{
    constexpr int WANTED_BLOCKS = 1024;
    return std::clamp<int64_t>(image.batch * strips * image.height / WANTED_BLOCKS, 8, 128);
}

template <class T>
void launch_as(const Launch &launch)
{
    const image &image = launch.plan.image;
    int64_t row_runs = divide_up(image.width * image.channels, RUN);
    int halo_runs = divide_up((launch.plan.radius + 1) * image.channels, RUN);
    int64_t strips = divide_up(row_runs, MAX_THREADS - 2 * halo_runs);
    int runs = divide_up(row_runs, strips), rows = running_band_rows(image, strips);
    Tiling tiling{tile_grid(row_runs, runs, image.height, rows), runs, halo_runs, rows};
    const auto kernels = {blur_running<T, 1>, blur_running<T, 2>, blur_running<T, 3>, blur_running<T, 4>};
    const auto kernel = kernels.begin()[image.channels - 1];
    kernel<<<block_count(tiling.grid.strips, tiling.grid.bands, image.batch),
             divide_up(runs + 2 * halo_runs, 32) * 32, 0, launch.stream>>>(
        static_cast<const T *>(launch.in), static_cast<T *>(launch.out), launch.plan, tiling);
}

} // namespace

void launch_running(const Launch &launch)
{
    if (launch.plan.image.dtype == DTYPE_U8)
        launch_as<uint8_t>(launch);
    else
        launch_as<uint16_t>(launch);
}

} // namespace blur
