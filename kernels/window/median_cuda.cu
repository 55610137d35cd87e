// Any median. A block sorts a tile's entries once. For each row of results and each column, it then marks the
// ranks that lie within reach, a bit for each. A window is the ranks that its row and its column share, and
// its median is found by counting those.
#include "kernels/runtime/vector.cuh"
#include "kernels/window/median_tile.h"

#include <cub/block/block_radix_sort.cuh>

namespace
{

constexpr int THREADS = 256, RESULTS = TILE_SIDE * TILE_SIDE / THREADS; // of a thread
constexpr int CHUNK_WORDS = 64, MARK_PITCH = CHUNK_WORDS + 4;           // ranks are marked a chunk at a time
static_assert(TILE_SIDE == WARP);

struct Medians : median_tile {
    struct box box;
    window_rule rule;
    int entries;
    uint64_t per_columns, per_rows; // reciprocals, times 2^32
    uint64_t lines;                 // planes, unless the box has one axis
    uint64_t strips, tiles;         // across one of those, and in all of it
    uint64_t first_block;
    const void *x;
    void *result;
};

// Where a row of results lies. The last tile along an axis overlaps the one before, rather than the edge.
struct Origin {
    int64_t start, top, left; // the start is the index of its plane's or line's first element
};

__device__ Origin origin_of(const Medians &job, int y)
{
    uint64_t number = job.first_block + blockIdx.x, stride = job.across.stride;
    if (job.box.count == 1)
        number = min(number * job.height + y, job.lines * job.tiles - 1);
    uint64_t tile = number / stride % job.tiles,
             line = number / stride / job.tiles * job.across.size * stride;
    if (job.box.count > 1)
        line += line / job.down.stride * job.down.stride * (job.down.size - 1);
    uint64_t band = tile / job.strips, strip = tile % job.strips;
    return {int64_t(line + number % stride), min_i64(band * job.height, job.down.size - job.height),
            min_i64(strip * job.width, job.across.size - job.width)};
}

struct Place {
    int layer, y, x;
};

__device__ Place place_of(const Medians &job, unsigned entry)
{
    int row = entry * job.per_columns >> 32, layer = unsigned(row) * job.per_rows >> 32;
    return {layer, row - layer * job.rows, int(entry) - row * job.columns};
}

__device__ __noinline__ int64_t layer_start(const box *box, int64_t start, int layer)
{
    return box_move(box, box->count - 2, start, layer);
}

__device__ int64_t source_of(enum border border, int64_t at, int64_t size)
{
    return uint64_t(at) < uint64_t(size) ? at : box_border_source(border, at, size);
}

// -1 where the border is blank.
__device__ int64_t index_of(const Medians &job, const Origin *origins, int entry)
{
    Place place = place_of(job, entry);
    Origin origin = origins[job.box.count == 1 ? place.y : 0];
    int64_t start = job.layers > 1 ? layer_start(&job.box, origin.start, place.layer) : origin.start;
    int64_t y = source_of(job.box.border, origin.top + place.y - job.down.before, job.down.size);
    int64_t x = source_of(job.box.border, origin.left + place.x - job.across.before, job.across.size);
    return (start | y | x) < 0 ? -1 : start + y * job.down.stride + x * job.across.stride;
}

// NaNs sort first, and places with no value last, so every window holds as many ranks.
__device__ uint64_t key_at(const Medians &job, int64_t index)
{
    enum dtype dtype = job.rule.from;
    uint64_t bits = index < 0 ? 0 : element_load(job.x, index, dtype);
    if (index < 0 && job.box.border == BORDER_INSIDE)
        return element_mask(dtype);
    return element_is_nan(bits, dtype) ? 0 : element_key(bits, dtype);
}

// Whether the window of the result at (y, x) holds an entry.
__device__ bool holds(const Medians &job, int y, int x, int entry)
{
    Place place = place_of(job, entry);
    return unsigned(place.y - y) < unsigned(job.down.length) &&
           unsigned(place.x - x) < unsigned(job.across.length);
}

// Each lane gives one entry's place on an axis, and gets a bit for each lane whose entry its own window
// reaches.
__device__ uint32_t mark(int at, int length)
{
    uint32_t bits = __funnelshift_lc(~0u, 0, at + 1) & ~__funnelshift_lc(~0u, 0, max(at + 1 - length, 0));
    uint32_t low = 0x0000ffff;
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2, low ^= low << distance) {
        uint32_t other = __shfl_xor_sync(ALL_LANES, bits, distance);
        bool is_upper = threadIdx.x & distance;
        uint32_t kept = is_upper ? ~low : low;
        bits = (bits & kept) | (__funnelshift_l(other, other, is_upper ? WARP - distance : distance) & ~kept);
    }
    return bits;
}

// The place in this chunk of a window's nth rank. If it lies further on, gives -1, and takes the chunk's off
// `nth`.
__device__ int find_rank(const uint32_t *row, const uint32_t *column, int words, int &nth)
{
    int word = 0;
    for (; word < words; word += 4) {
        uint4 a = *reinterpret_cast<const uint4 *>(row + word),
              b = *reinterpret_cast<const uint4 *>(column + word);
        int count = __popc(a.x & b.x) + __popc(a.y & b.y) + __popc(a.z & b.z) + __popc(a.w & b.w);
        if (count > nth)
            break;
        nth -= count;
    }
    if (word >= words)
        return -1;
    uint32_t bits;
    for (; __popc(bits = row[word] & column[word]) <= nth; word++)
        nth -= __popc(bits);
    for (; nth > 0; nth--)
        bits &= bits - 1;
    return word * WARP + __ffs(bits) - 1;
}

// How many of a window's places along one axis hold values.
__device__ int present(enum border border, const box_axis &axis, int64_t at)
{
    at -= axis.before;
    return border == BORDER_INSIDE ? min_i64(at + axis.length, axis.size) - max_i64(at, 0) : axis.length;
}

template <int CAPACITY>
struct Shared {
    using Sort = cub::BlockRadixSort<uint32_t, THREADS, CAPACITY / THREADS, uint16_t>;
    struct Ranked {
        alignas(16) uint32_t rows[TILE_SIDE][MARK_PITCH], columns[TILE_SIDE][MARK_PITCH];
        uint16_t entries[CAPACITY];
    };
    union {
        uint32_t keys[CAPACITY + CAPACITY / WARP];
        typename Sort::TempStorage sort;
        Ranked ranked;
    };
    Origin origins[TILE_SIDE];
    int nans, layers; // how many of the entries are NaN, and of the layers hold values
};

// Leaves the entries in ranked.entries in order. Wide keys are sorted by their low halves, then by their high
// ones.
template <int CAPACITY>
__device__ void sort_entries(Shared<CAPACITY> &shared, const Medians &job)
{
    constexpr int ITEMS = CAPACITY / THREADS;
    int key_bits = 8 * element_size(job.rule.from);
    uint32_t keys[ITEMS];
    uint16_t entries[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
        entries[i] = threadIdx.x * ITEMS + i;
#pragma unroll 1
    for (int shift = 0; shift < key_bits; shift += 32) {
#pragma unroll 2
        for (int entry = threadIdx.x; entry < job.entries; entry += THREADS) {
            uint64_t key = key_at(job, index_of(job, shared.origins, entry));
            if (key == 0 && shift == 0 && job.rule.from >= DTYPE_F32)
                atomicAdd(&shared.nans, 1);
            shared.keys[entry + entry / WARP] = key >> shift;
        }
        __syncthreads();
        // The sort is stable, so the padding stays last.
#pragma unroll
        for (int i = 0; i < ITEMS; i++)
            keys[i] = entries[i] < job.entries ? shared.keys[entries[i] + entries[i] / WARP] : ~0u;
        __syncthreads();
        typename Shared<CAPACITY>::Sort(shared.sort).Sort(keys, entries, 0, min(key_bits, 32));
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
        shared.ranked.entries[threadIdx.x * ITEMS + i] = entries[i];
    __syncthreads();
}

// The middle two of a window's ranks, or only the first for an odd count.
struct Result {
    int count;             // 0 for a NaN
    int nths[2], ranks[2]; // a rank is -1 until it is found
};

template <int CAPACITY>
__device__ Result start_result(const Shared<CAPACITY> &shared, const Medians &job, int y, int x)
{
    if (y >= job.height || x >= job.width)
        return {};
    const Origin &origin = shared.origins[y];
    int nans = 0;
    for (int rank = 0; rank < shared.nans; rank++)
        nans += holds(job, y, x, shared.ranked.entries[rank]);
    int count = shared.layers * present(job.box.border, job.down, origin.top + y) *
                    present(job.box.border, job.across, origin.left + x) -
                nans;
    if (count == 0 || count < job.rule.min_count || (nans > 0 && !job.rule.skip_nan))
        return {};
    return {count, {nans + (count - 1) / 2, nans + count / 2}, {-1, count % 2 - 1}};
}

template <int CAPACITY>
__device__ void store_result(const Shared<CAPACITY> &shared, const Medians &job, int y, int x, Result result)
{
    auto key_of = [&](int rank) {
        return key_at(job, index_of(job, shared.origins, shared.ranked.entries[rank]));
    };
    uint64_t bits = element_of_real(NAN, job.rule.to);
    if (result.count > 0) {
        uint64_t low = key_of(result.ranks[0]), high = result.count % 2 ? low : key_of(result.ranks[1]);
        bits = low == high && job.rule.from == job.rule.to ? element_of_key(low, job.rule.from)
                                                           : window_midpoint(&job.rule, low, high);
    }
    const Origin &origin = shared.origins[y];
    element_store(job.result,
                  origin.start + (origin.top + y) * job.down.stride + (origin.left + x) * job.across.stride,
                  job.rule.to, bits);
}

template <int CAPACITY>
__global__ void __launch_bounds__(THREADS, CAPACITY == SMALL_TILE_ENTRIES ? 4 : 2)
    median(const __grid_constant__ Medians job)
{
    __shared__ Shared<CAPACITY> shared;
    int x = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    if (warp == 0) {
        Origin origin = shared.origins[x] = origin_of(job, x);
        int layers = 0;
        for (int first = 0; first < job.layers; first += WARP)
            layers += __popc(__ballot_sync(
                ALL_LANES, first + x < job.layers && (job.box.border != BORDER_INSIDE ||
                                                      layer_start(&job.box, origin.start, first + x) >= 0)));
        if (x == 0) {
            shared.layers = layers;
            shared.nans = 0;
        }
    }
    __syncthreads();
    sort_entries(shared, job);

    Result results[RESULTS];
#pragma unroll
    for (int r = 0; r < RESULTS; r++)
        results[r] = start_result(shared, job, warp * RESULTS + r, x);
    auto &ranked = shared.ranked;
    bool is_open = true;
    for (int first = 0; is_open; first += CHUNK_WORDS * WARP) {
        int words = min((job.entries - first + 4 * WARP - 1) / (4 * WARP) * 4, CHUNK_WORDS);
        for (int word = warp; word < words; word += THREADS / WARP) {
            Place place = place_of(job, ranked.entries[first + word * WARP + x]);
            ranked.rows[x][word] = mark(place.y, job.down.length);
            ranked.columns[x][word] = mark(place.x, job.across.length);
        }
        __syncthreads();
        is_open = false;
#pragma unroll
        for (int i = 0; i < 2 * RESULTS; i++) {
            int &rank = results[i / 2].ranks[i % 2], &nth = results[i / 2].nths[i % 2];
            if (rank >= 0)
                continue;
            int found = find_rank(ranked.rows[warp * RESULTS + i / 2], ranked.columns[x], words, nth);
            rank = found < 0 ? -1 : first + found;
            is_open |= found < 0;
        }
        is_open = __syncthreads_or(is_open);
    }
#pragma unroll 1
    for (int r = 0; r < RESULTS && warp * RESULTS + r < job.height && x < job.width; r++)
        store_result(shared, job, warp * RESULTS + r, x, results[r]);
}

} // namespace

void median_launch(const window_plan *plan, const step_memory *memory, cudaStream_t stream)
{
    Medians job = {};
    static_cast<median_tile &>(job) = median_tile_plan(&plan->box);
    bool is_line = plan->box.count == 1;
    job.box = plan->box;
    job.rule = plan->rule;
    job.entries = job.layers * job.rows * job.columns;
    job.per_columns = (uint64_t(1) << 32) / job.columns + 1;
    job.per_rows = (uint64_t(1) << 32) / job.rows + 1;
    job.strips = divide_up(job.across.size, job.width);
    job.tiles = job.strips * (is_line ? 1 : divide_up(job.down.size, job.height));
    job.lines = plan->box.elements / job.across.size / (is_line ? 1 : job.down.size);
    job.x = memory->x;
    job.result = memory->result;

    part blocks =
        slice_part(memory->slice, 0, 1, divide_up(job.lines * job.tiles, is_line ? job.height : 1), 1);
    auto kernel =
        job.capacity == SMALL_TILE_ENTRIES ? median<SMALL_TILE_ENTRIES> : median<LARGE_TILE_ENTRIES>;
    uint64_t end = blocks.first + blocks.count;
    for (job.first_block = blocks.first; job.first_block < end; job.first_block += INT32_MAX)
        kernel<<<smaller(end - job.first_block, INT32_MAX), THREADS, 0, stream>>>(job);
}
