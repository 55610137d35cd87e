// Any median. A team of 1 to 32 lanes copies one window's keys to shared memory, and finds the middle one a
// bit at a time, by counting those below a guess.
#include "kernels/runtime/vector.cuh"
#include "kernels/window/window.h"

namespace
{

constexpr int MAX_THREADS = 128, SHARED_BYTES = 40 << 10, USUAL_KEYS = 32 /* of a lane */;

struct Medians {
    struct box box;
    window_rule rule;
    int volume, team;
    bool is_frame; // only the elements whose boxes reach outside their image
    uint64_t count, first_block;
    const void *x;
    void *result;
};

// An image's frame is counted as its top rows, its bottom rows, and then both ends of each row between.
struct Frame {
    uint64_t row, rows, edge_rows, above, ends, left;

    __host__ __device__ explicit Frame(const box &box)
        : row(box.axes[0].stride), rows(box.axes[0].size), edge_rows(box.axes[0].length - 1),
          above(box.axes[0].before), ends((box.axes[1].length - 1) * box.axes[1].stride),
          left(box.axes[1].before * box.axes[1].stride)
    {
    }

    __host__ __device__ uint64_t size() const
    {
        return edge_rows * row + (rows - edge_rows) * ends;
    }

    __device__ uint64_t element(uint64_t number) const
    {
        uint64_t image = number / size() * rows * row, at = number % size();
        if (at < edge_rows * row)
            return image + at + (at < above * row ? 0 : (rows - edge_rows) * row);
        at -= edge_rows * row;
        return image + (above + at / ends) * row + at % ends + (at % ends < left ? 0 : row - ends);
    }
};

template <class T, class Combine>
__device__ T across_team(T value, int team, Combine combine)
{
#pragma unroll 1
    for (int distance = 1; distance < team; distance *= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// One lane's share of a window. The greatest key stands for none as well: it sorts last, and is not counted.
template <class Key>
struct Share {
    static constexpr Key NONE = ~Key(0);
    Key *keys; // a block's threads apart
    int size = 0, count = 0, nans = 0;
    Key least = NONE, most = 0;

    __device__ Key operator[](int slot) const
    {
        return keys[slot * blockDim.x];
    }

    __device__ void gather(const Medians &job, uint64_t index)
    {
        const box_axis &axis = job.box.axes[job.box.count - 1];
        enum dtype dtype = job.rule.from;
        int64_t at = index / axis.stride % axis.size, row = 0;
        int column = threadIdx.x % job.team, face_tap = 0;
#pragma unroll 1
        for (int tap = column; tap < job.volume; tap += job.team, column += job.team) {
            if (size == 0 || column >= axis.length) {
                for (; column >= axis.length; column -= axis.length)
                    face_tap++;
                row = box_move(&job.box, job.box.count - 1, index, face_tap);
            }
            int64_t source =
                row < 0 ? -1 : border_source(job.box.border, at - axis.before + column, axis.size);
            Key bits = source < 0 ? 0 : element_load(job.x, row + (source - at) * axis.stride, dtype),
                key = NONE;
            if (element_is_nan(bits, dtype)) {
                nans++;
            } else if (source >= 0 || job.box.border != BORDER_INSIDE) {
                key = element_key(bits, dtype);
                least = min(least, key);
                most = max(most, key);
                count++;
            }
            keys[size++ * blockDim.x] = key;
        }
    }
};

template <class Key>
__global__ void __launch_bounds__(MAX_THREADS) median(const __grid_constant__ Medians job)
{
    extern __shared__ uint64_t shared[];
    auto sum = [&](int value) { return across_team(value, job.team, [](int a, int b) { return a + b; }); };
    auto least = [&](Key key) { return across_team(key, job.team, [](Key a, Key b) { return min(a, b); }); };

    uint64_t number = (job.first_block + blockIdx.x) * (blockDim.x / job.team) + threadIdx.x / job.team;
    uint64_t index = min(number, job.count - 1);
    if (job.is_frame)
        index = Frame(job.box).element(index);
    Share<Key> share = {reinterpret_cast<Key *>(shared) + threadIdx.x};
    share.gather(job, index);
    int count = sum(share.count), nans = sum(share.nans), nth = (count - 1) / 2;

    // The nth key lies from `low` up to `low + 2 * bit`. `below` keys lie before that range, and `within` in
    // or before.
    Key low = least(share.least), differing = low ^ ~least(~share.most);
    Key bit = differing ? Key(1) << (63 - __clzll(differing)) : 0;
    low &= bit ? ~(2 * bit - 1) : low;
    for (int below = 0, within = count; __any_sync(ALL_LANES, bit && within - below > 1); bit /= 2) {
        int less = 0;
#pragma unroll 4
        for (int slot = 0; slot < share.size; slot++)
            less += share[slot] < (low | bit);
        less = sum(less);
        if (less <= nth) {
            low |= bit;
            below = less;
        } else {
            within = less;
        }
    }

    auto least_from = [&](Key start) {
        Key found = share.NONE;
        for (int slot = 0; slot < share.size; slot++)
            found = share[slot] >= start ? min(found, share[slot]) : found;
        return least(found);
    };
    Key high = low = least_from(low);
    if (__any_sync(ALL_LANES, count % 2 == 0)) {
        int reached = 0;
        for (int slot = 0; slot < share.size; slot++)
            reached += share[slot] <= low;
        Key next = least_from(low + 1);
        high = sum(reached) > count / 2 ? low : next;
    }

    bool is_nan = (nans > 0 && !job.rule.skip_nan) || count == 0 || count < job.rule.min_count;
    if (number < job.count && threadIdx.x % job.team == 0)
        element_store(job.result, index, job.rule.to,
                      is_nan ? element_of_real(NAN, job.rule.to) : window_midpoint(&job.rule, low, high));
}

} // namespace

void median_launch(const window_plan *plan, const step_memory *memory, cudaStream_t stream)
{
    const box &box = plan->box;
    bool is_frame = plan->method == METHOD_NETWORK;
    uint64_t count = box.elements;
    if (is_frame)
        count = count / (box.axes[0].size * box.axes[0].stride) * Frame(box).size();
    // A frame has too few windows to fill the device, so each is shared more widely.
    int volume = box_volume(&box), team = 1, threads = MAX_THREADS;
    while (team < WARP && team * (is_frame ? USUAL_KEYS / 4 : USUAL_KEYS) < volume)
        team *= 2;
    bool is_wide = dtype_size(plan->rule.from) == 8;
    int lane_bytes = divide_up(volume, team) * (is_wide ? 8 : 4);
    while (threads * lane_bytes > SHARED_BYTES)
        threads /= 2;

    part blocks = slice_part(memory->slice, is_frame, 1 + is_frame, divide_up(count, threads / team), 1);
    Medians job = {box, plan->rule, volume, team, is_frame, count, blocks.first, memory->x, memory->result};
    auto kernel = is_wide ? median<uint64_t> : median<uint32_t>;
    for (uint64_t end = blocks.first + blocks.count; job.first_block < end; job.first_block += INT32_MAX)
        kernel<<<smaller(end - job.first_block, INT32_MAX), threads, threads * lane_bytes, stream>>>(job);
}
