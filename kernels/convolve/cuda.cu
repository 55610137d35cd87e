// A block sums a tile of WIDTH columns, and a thread some rows of one column. The box is taken a piece at a
// time: the block copies all that a piece reads to shared memory, and a value read from there serves several
// taps down its column.
//
// Where the box ends in a plane, a tile's rows lie one below another. Otherwise they are just the next
// segments of the array's rows, and share nothing.
#include "kernels/convolve/convolve.h"
#include "kernels/runtime/gather.cuh"
#include "kernels/runtime/vector.cuh"

#include <cuda_pipeline_primitives.h>
#include <type_traits>

namespace
{

constexpr int THREADS = 256, WIDTH = 128, MAX_HALO = 64, PITCH = WIDTH + MAX_HALO, MAX_DOWN = 16;
constexpr int GROUP = WEIGHT_PADDING; // taps down a column that are taken together
// Weights among a kernel's arguments: so few that many items share a launch, or as many as fit.
constexpr int FEW_LISTED = 25, MANY_LISTED = 448;

template <class F>
constexpr int ROWS = 64 / sizeof(F); // of a thread
template <class F>
constexpr int HEIGHT = THREADS / WIDTH *ROWS<F>;

// The table of weights is [planes, across, padded], so that those down a column lie together.
struct Taps {
    int planes, down, across, padded;
};

template <int LISTED>
struct Arrangement {
    weight_order order;
    Taps taps;
    void *table;
    const void *kernel; // or null, where `listed` has some of the weights
    enum dtype from, to;
    int first_listed;
    double listed[LISTED];
};

template <int LISTED>
__global__ void arrange(const __grid_constant__ Gathered<Arrangement<LISTED>> jobs)
{
    const Arrangement<LISTED> &job = jobs.item();
    const Taps &taps = job.taps;
    int slot = blockIdx.x * THREADS + threadIdx.x, y = slot % taps.padded,
        x = slot / taps.padded % taps.across;
    int plane = slot / taps.padded / taps.across;
    if (plane >= taps.planes)
        return;
    int index = weight_index(&job.order, (plane * taps.down + y) * taps.across + x);
    double weight;
    if (y >= taps.down)
        weight = 0;
    else if (job.kernel)
        weight = element_real(element_load(job.kernel, index, job.from), job.from);
    else if (unsigned(index - job.first_listed) < LISTED)
        weight = job.listed[index - job.first_listed];
    else
        return;
    element_store(job.table, slot, job.to, element_of_real(weight, job.to));
}

template <int LISTED>
void add_arrangement(const convolve_plan &plan, Taps taps, const step_memory &memory, Launches &launches)
{
    bool is_listed = plan.kernel_value < 0;
    Arrangement<LISTED> job = {plan.order,
                               taps,
                               memory.scratch,
                               is_listed ? nullptr : memory.values[plan.kernel_value],
                               plan.weight_dtype,
                               plan.sums_in_f64 ? DTYPE_F64 : DTYPE_F32,
                               0,
                               {}};
    for (int &first = job.first_listed; first < (is_listed ? plan.taps : 1); first += LISTED) {
        memcpy(job.listed, plan.weights + first,
               is_listed ? smaller(plan.taps - first, LISTED) * sizeof(double) : 0);
        launches.add(arrange<LISTED>, {0, divide_up(taps.planes * taps.across * taps.padded, THREADS)},
                     THREADS, job);
    }
}

struct Convolution {
    struct box box;
    box_axis across, down;
    Taps taps;
    bool is_plane;
    int most_across;            // taps in a piece
    int64_t row, strips, bands; // a row's elements and segments, and a plane's tiles from top to bottom
    uint64_t first_block;
    enum dtype from, to;
    const void *x, *table;
    void *result;
};

// The places of a row from `first` on.
struct Segment {
    int64_t start, first; // the start is the row's index, or -1 for none
};

template <class F>
struct Tile {
    Segment targets[HEIGHT<F>], sources[HEIGHT<F> + MAX_DOWN - 1];
    F values[HEIGHT<F> + MAX_DOWN - 1][PITCH];
};

// Finds what row `y` of the tile reads for the piece that starts at these taps, and where it is stored.
template <class F>
__device__ void locate(Tile<F> &tile, const Convolution &job, int y, int plane, int down, int across)
{
    uint64_t block = job.first_block + blockIdx.x, segment = job.is_plane ? block : block * HEIGHT<F> + y;
    uint64_t row = segment / job.strips;
    int64_t first = (segment - row * job.strips) * WIDTH, at = 0;
    if (job.is_plane) {
        at = row % job.bands * HEIGHT<F> + y;
        row = row / job.bands * job.down.size;
    }
    int64_t start = row * job.row,
            below = border_source(job.box.border, at + down - job.down.before, job.down.size);
    bool exists = start < job.box.elements;
    int64_t source =
        exists && below >= 0 ? box_move(&job.box, job.box.count - 1 - job.is_plane, start, plane) : -1;
    tile.sources[y] = {source < 0 ? -1 : source + below * job.row,
                       first + (across - job.across.before) * job.across.stride};
    if (y < HEIGHT<F>)
        tile.targets[y] = {exists && at < job.down.size ? start + at * job.row + first : -1, first};
}

// The place in a row that stands for one outside it, or a negative number.
__device__ __noinline__ int64_t outside_source(enum border border, int64_t at, int64_t size, int64_t stride)
{
    int64_t within = modulo_i64(at, stride);
    return border_source(border, (at - within) / stride, size) * stride + within;
}

__device__ int clamp(int64_t value, int low, int high)
{
    return value < low ? low : value > high ? high : value;
}

// Copies the places from `low` to `high` that fall to this lane. Those of a whole row need fewer checks.
template <bool IS_WHOLE, class F, class T>
__device__ void copy_typed(F *values, const T *from, int low, int high)
{
#pragma unroll
    for (int x = 0; x < PITCH; x += WARP) {
        if (IS_WHOLE ? x >= WIDTH && x >= high : x < low || x >= high)
            continue;
        if constexpr (std::is_same_v<F, T>)
            __pipeline_memcpy_async(values + x, from + x, sizeof(F));
        else
            values[x] = __ldg(from + x);
    }
}

template <bool IS_WHOLE, class F>
__device__ void copy_row(F *values, const Convolution &job, int64_t index, int low, int high)
{
    int lane = threadIdx.x % WARP;
#define COPY_ROW(id, name, T)                                                                                \
    if (sizeof(F) == 8 || sizeof(T) < 4 || id == DTYPE_F32)                                                  \
        if (job.from == id)                                                                                  \
            copy_typed<IS_WHOLE>(values + lane, static_cast<const T *>(job.x) + index + lane, low - lane,    \
                                 high - lane);
    FOR_EACH_DTYPE(COPY_ROW)
}

template <class F>
__device__ void fill(Tile<F> &tile, const Convolution &job, int height, int width)
{
#pragma unroll 1
    for (int y = threadIdx.x / WARP; y < height; y += THREADS / WARP) {
        auto [start, first] = tile.sources[y];
        F *values = tile.values[y];
        if (start >= 0 && first >= 0 && first + width <= job.row) {
            copy_row<true>(values, job, start + first, 0, width);
            continue;
        }
        // Of the places that are needed, those from `low` to `high` lie in the row.
        int needed = width - WIDTH + min(job.row - tile.targets[job.is_plane ? 0 : y].first, int64_t(WIDTH));
        int low = start < 0 ? needed : clamp(-first, 0, needed);
        int high = clamp(job.row - first, low, needed);
        copy_row<false>(values, job, start + first, low, high);
#pragma unroll 1
        for (int outside = threadIdx.x % WARP; outside < needed - (high - low); outside += WARP) {
            int x = outside < low ? outside : outside + high - low;
            int64_t source =
                start < 0 ? -1
                          : outside_source(job.box.border, first + x, job.across.size, job.across.stride);
            if (source < 0)
                values[x] = 0;
            else if (job.from == (sizeof(F) == 4 ? DTYPE_F32 : DTYPE_F64))
                __pipeline_memcpy_async(values + x, static_cast<const F *>(job.x) + start + source,
                                        sizeof(F));
            else
                values[x] = element_real(element_load(job.x, start + source, job.from), job.from);
        }
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
}

// The weights past the last are zeros, so the rubbish below the piece's rows is never used.
template <class F>
__device__ __forceinline__ void add_group(F (&sums)[ROWS<F>], const F *column, const F *weights)
{
    auto group = *reinterpret_cast<const Vector<F, GROUP> *>(weights);
    F values[ROWS<F> + GROUP - 1];
#pragma unroll
    for (int y = 0; y < ROWS<F> + GROUP - 1; y++)
        values[y] = column[y * PITCH];
#pragma unroll
    for (int tap = 0; tap < GROUP; tap++)
        if (group.at[tap] != 0)
#pragma unroll
            for (int y = 0; y < ROWS<F>; y++)
                sums[y] += group.at[tap] * values[y + tap];
}

template <class F>
__device__ __forceinline__ void store(const F (&sums)[ROWS<F>], const Segment *targets,
                                      const Convolution &job, enum dtype dtype)
{
    int x = threadIdx.x % WIDTH;
#pragma unroll
    for (int y = 0; y < ROWS<F>; y++) {
        auto [start, first] = targets[y];
        if (start >= 0 && first < job.row - x)
            element_store(job.result, start + x, dtype,
                          dtype == DTYPE_F32 ? bits_of_f32(canonical_f32(sums[y]))
                                             : element_of_real(sums[y], dtype));
    }
}

template <class F>
__global__ void __launch_bounds__(THREADS, 4) convolve(const __grid_constant__ Gathered<Convolution> jobs)
{
    if (!jobs.is_needed())
        return;
    const Convolution &job = jobs.item();
    __shared__ __align__(16) Tile<F> tile;
    const Taps &taps = job.taps;
    int top = threadIdx.x / WIDTH * ROWS<F>, stride = job.across.stride;
    F sums[ROWS<F>] = {};
#pragma unroll 1
    for (int plane = 0, down = 0, across = 0; plane < taps.planes;) {
        int rows = min(taps.down - down, MAX_DOWN), columns = min(taps.across - across, job.most_across);
        if (int(threadIdx.x) < HEIGHT<F> + rows - 1)
            locate(tile, job, threadIdx.x, plane, down, across);
        __syncthreads();
        fill(tile, job, HEIGHT<F> + rows - 1, WIDTH + (columns - 1) * stride);
        __syncthreads();

        const F *weights =
            static_cast<const F *>(job.table) + (plane * taps.across + across) * taps.padded + down;
#pragma unroll 1
        for (int x = 0; x < columns; x++)
#pragma unroll 1
            for (int y = 0; y < rows; y += GROUP)
                add_group(sums, &tile.values[top + y][threadIdx.x % WIDTH + x * stride],
                          weights + x * taps.padded + y);

        across = across + columns < taps.across ? across + columns : 0;
        down = across ? down : down + rows < taps.down ? down + rows : 0;
        plane += !across && !down;
    }
    if (job.to == DTYPE_F32)
        store(sums, tile.targets + top, job, DTYPE_F32);
    else
        store(sums, tile.targets + top, job, job.to);
}

template <class F>
void add_as(const convolve_plan &plan, const step_memory &memory, Launches &launches)
{
    Convolution job = {};
    job.box = plan.box;
    job.is_plane = box_ends_in_plane(&plan.box);
    job.across = plan.box.axes[plan.box.count - 1];
    job.down = job.is_plane ? plan.box.axes[plan.box.count - 2] : box_axis{1, 0, 1, 0};
    job.taps = {plan.taps / (job.down.length * job.across.length), job.down.length, job.across.length,
                int(divide_up(job.down.length, GROUP) * GROUP)};
    job.most_across = MAX_HALO / job.across.stride + 1;
    job.row = job.across.size * job.across.stride;
    job.strips = divide_up(job.row, WIDTH);
    job.bands = divide_up(job.down.size, HEIGHT<F>);
    job.from = plan.from;
    job.to = plan.to;
    job.x = memory.x;
    job.table = memory.scratch;
    job.result = memory.result;

    if (memory.slice.index == 0)
        (plan.kernel_value >= 0 || plan.taps <= FEW_LISTED
             ? add_arrangement<FEW_LISTED>
             : add_arrangement<MANY_LISTED>)(plan, job.taps, memory, launches);

    uint64_t segments = plan.box.elements / job.row * job.strips;
    part blocks =
        slice_part(memory.slice, 0, 1,
                   job.is_plane ? segments / job.down.size * job.bands : divide_up(segments, HEIGHT<F>), 1);
    job.first_block = blocks.first;
    launches.add(convolve<F>, {0, blocks.count}, THREADS, job);
}

void add_convolution(const step &step, const step_memory &memory, Launches &launches)
{
    auto &plan = *static_cast<const convolve_plan *>(step.plan);
    (plan.sums_in_f64 ? add_as<double> : add_as<float>)(plan, memory, launches);
}

} // namespace

int convolve_run_cuda(const launch_item *items, size_t count, cudaStream_t stream, error *err)
{
    return launch_items(items, count, stream, "launching convolve", err, add_convolution);
}
