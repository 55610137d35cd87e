// The scan of lines that lie one after another. A tile waits in shared memory, where each thread has a run of
// consecutive elements, while the totals before it arrive.
#pragma once

#include "kernels/runtime/vector.cuh"
#include "kernels/scan/chain.cuh"

#include <cuda_pipeline_primitives.h>

constexpr int PREFETCH_TILES = 64; // much further ahead, and lines leave L2 before they are read

// A thread's share of shared memory. Its input lies at the end, where wider results never overtake it.
template <class Fn>
struct Run {
    using Ins = Vector<typename Fn::In>;
    using Outs = Vector<typename Fn::Out>;
    static constexpr int OUT_VECTORS = SCAN_THREAD_BYTES / sizeof(Outs);
    static constexpr int ITEMS = OUT_VECTORS * Outs::SIZE;
    static constexpr int IN_VECTORS = ITEMS / Ins::SIZE;

    uint4 *tile;
    unsigned thread;

    // Swizzled, so that neither one thread's vectors nor neighbouring threads' share a bank.
    __device__ Outs &out(int vector) const
    {
        return *reinterpret_cast<Outs *>(tile + thread * OUT_VECTORS + (vector ^ thread % 8));
    }
    __device__ Ins &in(int vector) const
    {
        return reinterpret_cast<Ins &>(out(OUT_VECTORS - IN_VECTORS + vector));
    }
};

// Each warp moves its own threads' runs, coalesced. `count` is the elements from the tile's start.
template <class Fn>
__device__ void load_runs(uint4 *tile, const typename Fn::In *x, unsigned count)
{
    using R = Run<Fn>;
    unsigned first = threadIdx.x / WARP * WARP * R::IN_VECTORS + threadIdx.x % WARP;
#pragma unroll
    for (int i = 0; i < R::IN_VECTORS; i++) {
        unsigned vector = first + i * WARP, offset = vector * R::Ins::SIZE;
        if (offset < count)
            __pipeline_memcpy_async(&R{tile, vector / R::IN_VECTORS}.in(vector % R::IN_VECTORS), x + offset,
                                    16);
    }
    __pipeline_commit();
}

template <class Fn>
__device__ void store_runs(uint4 *tile, typename Fn::Out *result, unsigned count)
{
    using R = Run<Fn>;
    using Outs = typename R::Outs;
    unsigned first = threadIdx.x / WARP * WARP * R::OUT_VECTORS + threadIdx.x % WARP;
#pragma unroll
    for (int i = 0; i < R::OUT_VECTORS; i++) {
        unsigned vector = first + i * WARP;
        if (vector < count / Outs::SIZE)
            reinterpret_cast<Outs *>(result)[vector] =
                R{tile, vector / R::OUT_VECTORS}.out(vector % R::OUT_VECTORS);
    }
    unsigned last = count / Outs::SIZE;
    if (last / R::OUT_VECTORS == threadIdx.x)
        for (unsigned i = 0; i < count % Outs::SIZE; i++)
            result[last * Outs::SIZE + i] = R{tile, threadIdx.x}.out(last % R::OUT_VECTORS).at[i];
}

// Continues `total` through a run. If CUT, it starts afresh after `ahead` elements and then every `period`.
template <bool CUT, bool WRITE, class Fn>
__device__ typename Fn::Total walk_run(const Fn &fn, Run<Fn> run, typename Fn::Total total, unsigned ahead,
                                       unsigned period, bool exclusive)
{
    using R = Run<Fn>;
    constexpr int WIDENING = R::OUT_VECTORS / R::IN_VECTORS;
#pragma unroll(CUT || R::Ins::SIZE > 4 ? 1 : R::IN_VECTORS)
    for (int vector = 0; vector < R::IN_VECTORS; vector++) {
        typename R::Ins ins = run.in(vector);
        typename R::Outs outs;
#pragma unroll
        for (int i = 0; i < R::Ins::SIZE; i++) {
            if (CUT && vector * R::Ins::SIZE + i == ahead) {
                total = fn.identity();
                ahead += period;
            }
            typename Fn::Total before = total;
            total = fn.combine(total, fn.read(ins.at[i]));
            outs.at[i % R::Outs::SIZE] = fn.write(exclusive ? before : total);
            if (WRITE && (i + 1) % R::Outs::SIZE == 0)
                run.out(vector * WIDENING + i / R::Outs::SIZE) = outs;
        }
    }
    return total;
}

// The total of the line before `tile`. One warp calls it, and looks at a tile a lane.
template <class Fn>
__device__ typename Fn::Total look_back(const Fn &fn, const Chain &chain, unsigned tile)
{
    using Total = typename Fn::Total;
    unsigned lane = threadIdx.x % WARP;
    Total total = fn.identity();
    for (int other = tile - 1 - lane;; other -= WARP) {
        Link<Total> link = {other < 0 ? LINK_COMPLETE : LINK_EMPTY, fn.identity()};
        unsigned complete, needed;
        for (;;) {
            if (other >= 0)
                link = chain.peek<Total>(other);
            complete = __ballot_sync(ALL_LANES, link.state == LINK_COMPLETE);
            needed = complete ^ (complete - 1);
            if (!(__ballot_sync(ALL_LANES, link.state == LINK_EMPTY) & needed))
                break;
        }
        if (needed >> lane & 1)
            total = fn.combine(total, link.total);
        if (complete)
            break;
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        total = fn.combine(total, __shfl_xor_sync(ALL_LANES, total, distance));
    return total;
}

template <class Fn>
__device__ __forceinline__ void scan_contiguous(Fn fn, const typename Fn::In *x, typename Fn::Out *result,
                                                uint64_t count, uint64_t length, bool exclusive, Chain chain)
{
    using Total = typename Fn::Total;
    constexpr unsigned ITEMS = Run<Fn>::ITEMS, TILE = SCAN_THREADS * ITEMS, WARPS = SCAN_THREADS / WARP;
    __shared__ uint4 runs[SCAN_THREADS * Run<Fn>::OUT_VECTORS];
    __shared__ Total warp_totals[WARPS], tile_carry;
    unsigned lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, offset = threadIdx.x * ITEMS;

    // A tile waits for the slowest load of those before it, and loads from L2 vary far less.
    uint64_t later = uint64_t(chain.first_block + blockIdx.x + PREFETCH_TILES) * TILE + offset;
    if (later < count)
        prefetch_to_l2(x + later);

    unsigned tile = chain.take_tile();
    uint64_t start = uint64_t(tile) * TILE;
    unsigned present = min(count - start, uint64_t(TILE));
    load_runs<Fn>(runs, x + start, present);
    LineStarts starts(start, length);
    bool cut = (starts.first ? starts.first : starts.period) < TILE;
    unsigned ahead = starts.ahead(offset), behind = starts.behind(offset);
    unsigned behind_last = starts.behind(offset + ITEMS - 1);
    __pipeline_wait_prior(0);
    __syncwarp();

    Run<Fn> run = {runs, threadIdx.x};
    Total total = cut ? walk_run<true, false>(fn, run, fn.identity(), ahead, starts.period, false)
                      : walk_run<false, false>(fn, run, fn.identity(), 0, 0, false);
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        Total earlier = __shfl_up_sync(ALL_LANES, total, distance);
        if (distance <= lane && distance * ITEMS <= behind_last)
            total = fn.combine(earlier, total);
    }
    if (lane == WARP - 1)
        warp_totals[warp] = total;
    Total before = __shfl_up_sync(ALL_LANES, total, 1);
    if (lane == 0 || behind == 0)
        before = fn.identity();
    __syncthreads();

    for (unsigned other = 0; other < warp; other++) {
        unsigned gap = offset - (other + 1) * WARP * ITEMS;
        if (gap < behind)
            before = fn.combine(before, warp_totals[other]);
        if (gap + ITEMS <= behind_last)
            total = fn.combine(total, warp_totals[other]);
    }
    if (chain.tickets && warp == WARPS - 1) {
        bool open = starts.first >= TILE;
        if (lane == WARP - 1)
            chain.publish(tile, open ? LINK_PARTIAL : LINK_COMPLETE, total);
        if (starts.first > 0) {
            Total carry = look_back(fn, chain, tile);
            if (lane == WARP - 1) {
                if (open)
                    chain.publish(tile, LINK_COMPLETE, fn.combine(carry, total));
                tile_carry = carry;
            }
        }
    }
    __syncthreads();

    if (behind == LineStarts::FAR)
        before = fn.combine(tile_carry, before);
    if (cut)
        walk_run<true, true>(fn, run, before, ahead, starts.period, exclusive);
    else
        walk_run<false, true>(fn, run, before, 0, 0, exclusive);
    __syncwarp();
    store_runs<Fn>(runs, result + start, present);
}
