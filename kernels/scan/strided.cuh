// The scan of lines whose elements lie `inner` apart. Neighbouring threads take neighbouring columns.
#pragma once

#include "kernels/runtime/vector.cuh"
#include "kernels/scan/chain.cuh"

#include <cuda_pipeline_primitives.h>

constexpr int STRIDED_WINDOW = 4; // links that a column has in flight as it looks back

// The total of a column's line before `band`.
template <class Fn>
__device__ typename Fn::Total look_up_column(const Fn &fn, const Chain &chain, unsigned band, uint64_t column,
                                             uint64_t inner)
{
    using Total = typename Fn::Total;
    Total total = fn.identity();
    for (;;) {
        Link<Total> links[STRIDED_WINDOW];
#pragma unroll
        for (int i = 0; i < STRIDED_WINDOW; i++)
            links[i] = chain.peek<Total>(max(int(band) - 1 - i, 0) * inner + column);
#pragma unroll
        for (int i = 0; i < STRIDED_WINDOW; i++) {
            if (links[i].state == LINK_EMPTY)
                break;
            total = fn.combine(links[i].total, total);
            if (links[i].state == LINK_COMPLETE)
                return total;
            band--;
        }
    }
}

// A thread keeps to one column of the tile, which waits in shared memory; a group is a thread of each column.
// Groups take the rows in turn as they move them, which is coalesced however narrow the strip, and a run of
// ITEMS rows each as they add them up.
template <class Fn>
__device__ __forceinline__ void scan_strided(Fn fn, const typename Fn::In *x, typename Fn::Out *result,
                                             const scan_plan &plan, Chain chain)
{
    using Total = typename Fn::Total;
    union Cell {
        typename Fn::In in;
        typename Fn::Out out;
    };
    constexpr unsigned FITTING = SCAN_THREAD_BYTES / sizeof(Cell);
    constexpr unsigned ITEMS = FITTING < SCAN_SHORT_LINE ? FITTING : unsigned(SCAN_SHORT_LINE);
    __shared__ Cell
        cells[(ITEMS + 1) * SCAN_THREADS]; // a spare row after each run spreads them over the banks
    __shared__ Total totals[SCAN_THREADS], carries[SCAN_STRIP_WIDTH];

    unsigned tile = chain.take_tile(), strips = plan.strips, band = tile / strips;
    unsigned width = plan.strip_width, groups = unsigned(plan.band_rows) / ITEMS;
    unsigned group = threadIdx.x / width, place = threadIdx.x % width, offset = group * ITEMS;
    uint64_t inner = plan.lines.inner, column = uint64_t(tile % strips) * width + place,
             top = band * plan.band_rows;
    unsigned rows = min(plan.lines.outer * plan.lines.length - top, plan.band_rows);
    if (group >= groups || column >= inner)
        rows = 0;
    auto cell = [&](unsigned row) { return cells + (row + row / ITEMS) * width + place; };

    uint64_t first = (top + group) * inner + column, stride = groups * inner;
    x += first;
#pragma unroll 8
    for (unsigned row = group; row < rows; row += groups, x += stride) {
        if constexpr (sizeof *x >= 4)
            __pipeline_memcpy_async(&cell(row)->in, x, sizeof *x);
        else
            cell(row)->in = __ldg(x);
    }
    __pipeline_commit();
    LineStarts starts(top, plan.lines.length);
    unsigned ahead = starts.ahead(offset), behind = starts.behind(offset);
    unsigned behind_last = starts.behind(offset + ITEMS - 1);
    unsigned present = offset < rows ? min(rows - offset, ITEMS) : 0;
    __pipeline_wait_prior(0);
    __syncthreads();

    Cell *run = cell(offset);
    Total total = fn.identity();
#pragma unroll 8
    for (unsigned i = ahead < ITEMS ? ahead : 0; i < present; i++)
        total = fn.combine(total, fn.read(run[i * width].in));
    totals[threadIdx.x] = total;
    __syncthreads();
    for (unsigned distance = 1; distance < groups; distance *= 2) {
        if (distance <= group && distance * ITEMS <= behind_last)
            total = fn.combine(totals[threadIdx.x - distance * width], total);
        __syncthreads();
        totals[threadIdx.x] = total;
        __syncthreads();
    }

    if (chain.tickets && group == groups - 1 && column < inner) {
        bool open = behind_last == LineStarts::FAR;
        chain.publish(band * inner + column, open ? LINK_PARTIAL : LINK_COMPLETE, total);
        if (starts.first > 0) {
            Total carry = look_up_column(fn, chain, band, column, inner);
            if (open)
                chain.publish(band * inner + column, LINK_COMPLETE, fn.combine(carry, total));
            carries[place] = carry;
        }
    }
    __syncthreads();

    total = group > 0 ? totals[threadIdx.x - width] : fn.identity();
    if (present > 0 && behind == LineStarts::FAR)
        total = fn.combine(carries[place], total);
#pragma unroll 8
    for (unsigned i = 0; i < present; i++, run += width) {
        if (i == ahead) // at most once, as these lines are longer than ITEMS
            total = fn.identity();
        Total before = total;
        total = fn.combine(total, fn.read(run->in));
        run->out = fn.write(plan.exclusive ? before : total);
    }
    __syncthreads();

    result += first;
#pragma unroll 8
    for (unsigned row = group; row < rows; row += groups, result += stride)
        *result = cell(row)->out;
}

template <class Fn>
__device__ __forceinline__ void scan_short(Fn fn, const typename Fn::In *__restrict__ x,
                                           typename Fn::Out *__restrict__ result, struct lines lines,
                                           bool exclusive, unsigned first_block)
{
    uint64_t line = uint64_t(first_block + blockIdx.x) * SCAN_THREADS + threadIdx.x;
    if (line >= lines.outer * lines.inner)
        return;
    uint64_t index = line + line / lines.inner * (lines.length - 1) * lines.inner;
    typename Fn::Total total = fn.identity();
#pragma unroll 4
    for (int i = 0; i < int(lines.length); i++, index += lines.inner) {
        typename Fn::Total before = total;
        total = fn.combine(total, fn.read(x[index]));
        result[index] = fn.write(exclusive ? before : total);
    }
}
