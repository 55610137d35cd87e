#include "kernels/greyscale/greyscale.h"
#include "kernels/runtime/gather.cuh"

#include <type_traits>

namespace
{

constexpr int THREADS = 256;
constexpr int PACKET_BYTES = 8; // of one channel, for each thread

template <class T>
struct Weights {
    static constexpr bool FIXED = std::is_integral_v<T>;
    std::conditional_t<FIXED, int, T> w[3];

    Weights() = default;

    explicit Weights(const greyscale_plan &plan)
    {
        for (int i = 0; i < 3; i++)
            w[i] = FIXED ? plan.fixed_weights[i] : plan.weights[i];
    }

    __device__ T grey(const T *pixel) const
    {
        if constexpr (FIXED) {
            using Sum = std::conditional_t<sizeof(T) == 1, int, int64_t>;
            constexpr int VALUES = 1 << 8 * sizeof(T), LOWEST = std::is_signed_v<T> ? -VALUES / 2 : 0;
            Sum sum = Sum(w[0]) * pixel[0] + Sum(w[1]) * pixel[1] + Sum(w[2]) * pixel[2];
            int rounded = int((sum + (1 << (GREY_WEIGHT_BITS - 1))) >> GREY_WEIGHT_BITS);
            return min(max(rounded, LOWEST), LOWEST + VALUES - 1);
        } else {
            return w[0] * pixel[0] + w[1] * pixel[1] + w[2] * pixel[2];
        }
    }
};

// A thread's pixels, aligned so that they move in the widest accesses.
template <class T, int CHANNELS>
struct alignas(CHANNELS % 2 ? PACKET_BYTES : 16) Packet {
    static constexpr int PIXELS = PACKET_BYTES / sizeof(T);
    T samples[PIXELS][CHANNELS];
};

template <class T>
struct Conversion {
    const T *in;
    T *out;
    uint64_t pixels;
    Weights<T> weights;
};

template <class T, int FROM, int TO>
__global__ void __launch_bounds__(THREADS) greyscale(const __grid_constant__ Gathered<Conversion<T>> all)
{
    const T *__restrict__ in = all.item().in;
    T *__restrict__ out = all.item().out;
    const uint64_t pixels = all.is_needed() ? all.item().pixels : 0;
    const Weights<T> weights = all.item().weights;
    constexpr int PIXELS = Packet<T, FROM>::PIXELS;
    auto convert = [&](const T *from, T *to) {
        if constexpr (FROM < 3)
            to[0] = from[0];
        else
            to[0] = weights.grey(from);
        if constexpr (TO == 2)
            to[1] = from[FROM - 1];
    };

    uint64_t index = all.block() * uint64_t(THREADS) + threadIdx.x;
    if ((index + 1) * PIXELS <= pixels) {
        Packet<T, FROM> colour = reinterpret_cast<const Packet<T, FROM> *>(in)[index];
        Packet<T, TO> grey;
#pragma unroll
        for (int i = 0; i < PIXELS; i++)
            convert(colour.samples[i], grey.samples[i]);
        reinterpret_cast<Packet<T, TO> *>(out)[index] = grey;
    } else {
#pragma unroll 1
        for (uint64_t i = index * PIXELS; i < pixels; i++)
            convert(in + i * FROM, out + i * TO);
    }
}

// Those of the items whose elements are T.
template <class T>
int launch(enum dtype dtype, const launch_item *items, size_t count, cudaStream_t stream, error *err)
{
    ItemLaunch<Conversion<T>> launches[MAX_BATCH];
    size_t found = 0;
    for (const launch_item *item = items; item < items + count; item++) {
        const auto &plan = *static_cast<const greyscale_plan *>(item->step->plan);
        if (item->step->x.dtype != dtype)
            continue;
        auto kernel = plan.keep_alpha      ? plan.channels == 2 ? greyscale<T, 2, 2> : greyscale<T, 4, 2>
                           : plan.channels == 1 ? greyscale<T, 1, 1>
                      : plan.channels == 2 ? greyscale<T, 2, 1>
                      : plan.channels == 3 ? greyscale<T, 3, 1>
                                           : greyscale<T, 4, 1>;
        uint64_t blocks = divide_up(plan.pixels, THREADS * Packet<T, 1>::PIXELS);
        launches[found++] = {kernel,
                             THREADS,
                             slice_part(item->memory.slice, 0, 1, blocks, 1),
                             {static_cast<const T *>(item->memory.x), static_cast<T *>(item->memory.result),
                              plan.pixels, Weights<T>(plan)}};
    }
    return launch_gathered(launches, found, stream, "launching greyscale", err);
}

} // namespace

int greyscale_run_cuda(const launch_item *items, size_t count, cudaStream_t stream, error *err)
{
#define LAUNCH(id, name, type) launch<type>(id, items, count, stream, err) ||
    return FOR_EACH_IMAGE_DTYPE(LAUNCH) false ? int(err->code) : 0;
}
