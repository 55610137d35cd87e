// A blur's window on the device: its weights, and the sums of a run of neighbouring windows.
#pragma once

#include "kernels/blur/launch.cuh"

#include <type_traits>

namespace blur
{

// What a column of T is summed in.
template <class T, bool BOX>
using SumOf = std::conditional_t<std::is_floating_point_v<T>, T, std::conditional_t<BOX, int, float>>;

// Calls `launch` with a value of the plan's sample type, and a bool_constant that is true for a box.
template <class Launcher>
void with_types(const image_blur &plan, Launcher launch)
{
#define LAUNCH(id, name, type)                                                                               \
    if (plan.image.dtype == id)                                                                              \
        plan.falloff == 0 ? launch(type(), std::true_type()) : launch(type(), std::false_type());
    FOR_EACH_IMAGE_DTYPE(LAUNCH)
#undef LAUNCH
}

// The weights on one axis. A Gaussian's are tables in shared memory, which each block works out for itself.
template <class Sum, bool BOX>
struct Window {
    int radius;
    bool inside;
    Sum *weights;     // by distance from the centre
    Sum *half_totals; // half the centre's weight, and those out to each distance

    // In Sums.
    __host__ __device__ static constexpr int table_size(int radius)
    {
        return BOX ? 0 : 2 * (radius + 1);
    }

    __device__ Window(int radius, border border, Sum *table)
        : radius(radius), inside(border == BORDER_INSIDE), weights(table), half_totals(table + radius + 1)
    {
    }

    // The warp whose `thread`s are below 32 does it; a barrier must follow. `stored` rounds a weight.
    template <class Rounding>
    __device__ void fill(double falloff, int thread, Rounding stored) const
    {
        if constexpr (!BOX) {
            if (thread >= 32)
                return;
            // Each lane takes a stretch of the taps.
            const int first = thread * (radius / 32 + 1), end = min(first + radius / 32, radius) + 1;
            Sum own = 0;
#pragma unroll 1
            for (int k = first; k < end; k++)
                half_totals[k] = own += weights[k] = stored(exp(-Sum(falloff) * Sum(k * k)));
            for (int step = 1; step < 32; step *= 2) {
                Sum other = __shfl_up_sync(~0u, own, step);
                own += thread >= step ? other : 0;
            }
            const Sum below = __shfl_up_sync(~0u, own, 1), before = (thread > 0 ? below : 0) - Sum(0.5);
#pragma unroll 1
            for (int k = first; k < end; k++)
                half_totals[k] += before;
        }
    }

    __device__ void fill(double falloff, int thread) const
    {
        fill(falloff, thread, [](Sum weight) { return weight; });
    }

    __device__ Sum weight(int distance) const
    {
        return BOX ? 1 : weights[distance];
    }

    __device__ Sum whole_total() const
    {
        return BOX ? 2 * radius + 1 : 2 * half_totals[radius];
    }

    // The weight that the window centred on `at` is divided by. Past the end it means nothing, but is safe.
    template <class Index>
    __device__ Sum total(Index at, Index length) const
    {
        int before = inside && at < radius ? int(at) : radius;
        int after = inside && length - 1 - at < radius ? max(int(length - 1 - at), 0) : radius;
        if constexpr (BOX)
            return before + after + 1;
        else
            return half_totals[before] + half_totals[after];
    }
};

constexpr int TAP_GROUP = 8;

// Slides a window of values through registers, a group of taps at a time. No value outside a window is
// multiplied, not even by 0, or a NaN would spread.
template <int RUN, class Sum, class Load, class Weigh>
__device__ __forceinline__ void convolve_run(Sum (&sums)[RUN], int taps, Load load, Weigh weigh)
{
    Sum values[RUN + TAP_GROUP];
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        values[i] = load(i);
        sums[i] = 0;
    }
    int tap = 0;
#pragma unroll 1
    for (; tap + TAP_GROUP < taps; tap += TAP_GROUP) {
        Sum weights[TAP_GROUP];
#pragma unroll
        for (int k = 0; k < TAP_GROUP; k++) {
            values[RUN + k] = load(tap + RUN + k);
            weights[k] = weigh(tap + k);
        }
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            Sum group = weights[0] * values[i]; // summed apart, which keeps a long sum's rounding small
#pragma unroll
            for (int k = 1; k < TAP_GROUP; k++)
                group += weights[k] * values[i + k];
            sums[i] += group;
        }
#pragma unroll
        for (int i = 0; i < RUN; i++)
            values[i] = values[i + TAP_GROUP];
    }

    // An odd number of taps is left: one, and then pairs.
    Sum weight = weigh(tap);
#pragma unroll
    for (int k = 1; k + 1 < TAP_GROUP; k += 2) {
        if (tap + k >= taps)
            break;
        values[RUN + k - 1] = load(tap + RUN + k - 1);
        values[RUN + k] = load(tap + RUN + k);
    }
#pragma unroll
    for (int i = 0; i < RUN; i++)
        sums[i] += weight * values[i];
#pragma unroll
    for (int k = 1; k + 1 < TAP_GROUP; k += 2) {
        if (tap + k >= taps)
            break;
        Sum first = weigh(tap + k), second = weigh(tap + k + 1);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            sums[i] = sums[i] + first * values[i + k] + second * values[i + k + 1];
    }
}

// A box at least as wide as the run. Each window is a suffix of the values before those that all share, the
// shared ones, and a prefix of those after. Nothing is subtracted, so one huge value spoils no other window.
template <int RUN, class Sum, class Load>
__device__ __forceinline__ void sum_wide_run(Sum (&sums)[RUN], int taps, Load load)
{
    sums[RUN - 1] = 0;
#pragma unroll
    for (int i = RUN - 2; i >= 0; i--)
        sums[i] = sums[i + 1] + load(i);

    constexpr int GROUP = 2 * TAP_GROUP;
    Sum rest = 0;
    int at = RUN - 1;
#pragma unroll 1
    for (; at + GROUP <= taps; at += GROUP) {
        Sum group = 0;
#pragma unroll
        for (int k = 0; k < GROUP; k++)
            group += load(at + k);
        rest += group;
    }
#pragma unroll
    for (int k = 0; k < GROUP - 1; k++)
        if (at + k < taps)
            rest += load(at + k);

    sums[0] += rest;
#pragma unroll
    for (int i = 1; i < RUN; i++) {
        rest += load(taps + i - 1);
        sums[i] += rest;
    }
}

// sums[i] is the weighted sum of load(i) to load(i + 2 radius).
template <int RUN, class Sum, class Weight, bool BOX, class Load>
__device__ __forceinline__ void sum_run(Sum (&sums)[RUN], const Window<Weight, BOX> &window, Load load)
{
    int taps = 2 * window.radius + 1;
    if (BOX && taps >= RUN - 1)
        sum_wide_run(sums, taps, load);
    else
        convolve_run(sums, taps, load, [&](int tap) { return window.weight(abs(tap - window.radius)); });
}

template <class Sum, class T>
__device__ Sum widen(T sample, Sum prescale)
{
    if constexpr (std::is_floating_point_v<T>)
        return sample * prescale;
    else
        return Sum(int(sample));
}

// Where the rows from `top` on lie, in bytes from the image's start; negative for a blank row.
template <class T>
__device__ void fill_row_offsets(int64_t *offsets, int count, int64_t top, const image_blur &plan)
{
    const int64_t row_bytes = plan.image.width * plan.image.channels * sizeof(T);
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        offsets[i] = border_source(plan.border, top + i, plan.image.height) * row_bytes;
}

// The sums of a run of windows down one column, straight from global memory.
template <int RUN, class T, class Sum, bool BOX>
__device__ __forceinline__ void sum_column_run(Sum (&sums)[RUN], const Window<Sum, BOX> &window,
                                               const T *column, const int64_t *row_offsets, Sum prescale)
{
    sum_run(sums, window, [&](int i) {
        int64_t offset = row_offsets[i];
        auto sample = reinterpret_cast<const T *>(reinterpret_cast<const char *>(column) + offset);
        return widen(int(offset >> 32) < 0 ? T(0) : __ldg(sample), prescale);
    });
}

} // namespace blur
