#include "kernels/greyscale/greyscale.h"
#include "kernels/runtime/cuda_check.h"

#include <type_traits>

namespace
{

constexpr int THREADS = 256;
constexpr int PACKET_BYTES = 8; // of one channel, for each thread

template <class T>
struct Weights {
    static constexpr bool FIXED = std::is_integral_v<T>;
    std::conditional_t<FIXED, int, T> w[3];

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

template <class T, int FROM, int TO>
__global__ void __launch_bounds__(THREADS)
    greyscale(const T *__restrict__ in, T *__restrict__ out, uint64_t pixels, Weights<T> weights)
{
    constexpr int PIXELS = Packet<T, FROM>::PIXELS;
    auto convert = [&](const T *from, T *to) {
        if constexpr (FROM < 3)
            to[0] = from[0];
        else
            to[0] = weights.grey(from);
        if constexpr (TO == 2)
            to[1] = from[FROM - 1];
    };

    uint64_t index = blockIdx.x * uint64_t(THREADS) + threadIdx.x;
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

template <class T>
cudaError_t launch(const greyscale_plan &plan, const void *in, void *out, cudaStream_t stream)
{
    if (plan.channels == 1 + plan.keep_alpha)
        return cudaMemcpyAsync(out, in, plan.pixels * plan.channels * sizeof(T), cudaMemcpyDefault, stream);
    auto kernel = plan.keep_alpha      ? greyscale<T, 4, 2>
                  : plan.channels == 2 ? greyscale<T, 2, 1>
                  : plan.channels == 3 ? greyscale<T, 3, 1>
                                       : greyscale<T, 4, 1>;
    constexpr int BLOCK_PIXELS = THREADS * Packet<T, 1>::PIXELS;
    kernel<<<(plan.pixels + BLOCK_PIXELS - 1) / BLOCK_PIXELS, THREADS, 0, stream>>>(
        static_cast<const T *>(in), static_cast<T *>(out), plan.pixels, Weights<T>(plan));
    return cudaGetLastError();
}

} // namespace

int greyscale_run_cuda(const step *step, const step_memory *memory, cudaStream_t stream, error *err)
{
    const auto &plan = *static_cast<const greyscale_plan *>(step->plan);
    cudaError_t status = cudaErrorInvalidValue;
#define LAUNCH(id, name, type)                                                                               \
    if (step->x.dtype == id)                                                                                 \
        status = launch<type>(plan, memory->x, memory->result, stream);
    FOR_EACH_IMAGE_DTYPE(LAUNCH)
    return cuda_check(status, "launching greyscale", err);
}
