// A source gives a loop its values, whether it is a bare array or an expression's generated code. It has:
//   Value                  the type of the values
//   WIDTH, UNROLL          as in struct tiling
//   Inputs<N>              what N neighbouring values are computed from
//   load<N>(first)         reads those, from a flat index that is a multiple of N
//   value(inputs, k, i)    computes the kth of them, whose flat index is i
// Reading is apart from computing so that a loop can have several loads in flight.
#pragma once

#include "kernels/expr/portable.h"

// Without the second number, the compiler saves registers by issuing loads one at a time.
#define EXPR_LAUNCH_BOUNDS __launch_bounds__(EXPR_BLOCK_THREADS, 4)

template <int BYTES>
struct WordOf;
// clang-format off
template <> struct WordOf<1> { using Type = uint8_t; };
template <> struct WordOf<2> { using Type = uint16_t; };
template <> struct WordOf<4> { using Type = uint32_t; };
template <> struct WordOf<8> { using Type = uint64_t; };
template <> struct WordOf<16> { using Type = uint4; };
// clang-format on

// N elements that move in one access.
template <class T, int N>
struct Pack {
    using Word = typename WordOf<N * sizeof(T)>::Type;
    Word word;

    PORTABLE static Pack load(const void *array, uint64_t first)
    {
        return {__ldg(reinterpret_cast<const Word *>(static_cast<const T *>(array) + first))};
    }

    PORTABLE static void store(void *array, uint64_t first, const T (&elements)[N])
    {
        Word word;
        memcpy(&word, elements, sizeof word);
        *reinterpret_cast<Word *>(static_cast<T *>(array) + first) = word;
    }

    PORTABLE T operator[](int k) const
    {
        T elements[N];
        memcpy(elements, &word, sizeof word);
        return elements[k];
    }
};

// The T in the low bytes of `bits`.
template <class T>
PORTABLE T from_bits(uint64_t bits)
{
    return Pack<T, 1>{static_cast<typename Pack<T, 1>::Word>(bits)}[0];
}

// Gives `value` back in a way that no compiler can follow.
template <class T>
__device__ __noinline__ T renewed(T value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    asm volatile("" : "+l"(bits));
    return from_bits<T>(bits);
}

template <class Source>
PORTABLE typename Source::Value value_at(const Source &source, uint64_t index)
{
    return source.value(source.template load<1>(index), 0, index);
}

// Calls visit(value, position) for the N elements from each of the positions `first`, `first + step` and so
// on below `end`. A position's flat index is origin + position * stride. There is no branch within a group of
// UNROLL loads, or the compiler would move each load down to its use.
template <int N, int UNROLL, class Source, class Visit>
PORTABLE void visit_packs(const Source &source, uint64_t origin, uint64_t stride, uint32_t first,
                          uint32_t step, uint32_t end, Visit visit)
{
    uint64_t index = origin + first * stride, leap = step * stride;
#pragma unroll 1
    for (; first + (UNROLL - 1) * step < end; first += UNROLL * step, index += UNROLL * leap) {
        typename Source::template Inputs<N> inputs[UNROLL];
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
            inputs[u] = source.template load<N>(index + u * leap);
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
#pragma unroll
            for (int k = 0; k < N; k++)
                visit(source.value(inputs[u], k, index + u * leap + k), first + u * step + k);
    }
    if constexpr (UNROLL > 1)
        visit_packs<N, (UNROLL + 3) / 4>(source, origin, stride, first, step, end, visit);
}
