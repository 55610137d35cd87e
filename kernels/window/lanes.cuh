// Minima and maxima of the elements in a 32-bit word, which are unsigned or floats.
#pragma once

#include "kernels/window/window.h"

struct Halves {
    static constexpr uint32_t GREATEST = 0xffffffff;
    uint32_t bits;

    __device__ static Halves of(uint32_t word)
    {
        return {word};
    }
    __device__ uint32_t word() const
    {
        return bits;
    }
    __device__ static uint32_t canonical(uint32_t word)
    {
        return word;
    }
    __device__ friend Halves lesser(Halves a, Halves b)
    {
        return {__vminu2(a.bits, b.bits)};
    }
    __device__ friend Halves greater(Halves a, Halves b)
    {
        return {__vmaxu2(a.bits, b.bits)};
    }
};

// No instruction compares four bytes, but a half is ordered by its high byte, whatever its low one holds.
struct Bytes {
    static constexpr uint32_t GREATEST = 0xffffffff;
    Halves odd, even;

    __device__ static Bytes of(uint32_t word)
    {
        return {{word}, {word << 8}};
    }
    __device__ uint32_t word() const
    {
        return __byte_perm(odd.bits, even.bits, 0x3715);
    }
    __device__ static uint32_t canonical(uint32_t word)
    {
        return word;
    }
    __device__ friend Bytes lesser(Bytes a, Bytes b)
    {
        return {lesser(a.odd, b.odd), lesser(a.even, b.even)};
    }
};

#if __CUDA_ARCH__ >= 800
#define KEEPING_NAN(op) op ".NaN.f32 %0, %0, %1;"
#else
#define KEEPING_NAN(op)                                                                                      \
    "{.reg .pred p; setp.nan.f32 p, %0, %1; " op ".f32 %0, %0, %1; @p mov.f32 %0, 0f7FC00000;}"
#endif

// A NaN is both the lesser and the greater, so it reaches every result that depends on it.
struct Float {
    static constexpr uint32_t GREATEST = 0x7f800000;
    float value;

    __device__ static Float of(uint32_t word)
    {
        return {__uint_as_float(word)};
    }
    __device__ uint32_t word() const
    {
        return __float_as_uint(value);
    }
    __device__ static uint32_t canonical(uint32_t word)
    {
        return __float_as_uint(canonical_f32(__uint_as_float(word)));
    }
    __device__ friend Float lesser(Float a, Float b)
    {
        asm(KEEPING_NAN("min") : "+f"(a.value) : "f"(b.value));
        return a;
    }
    __device__ friend Float greater(Float a, Float b)
    {
        asm(KEEPING_NAN("max") : "+f"(a.value) : "f"(b.value));
        return a;
    }
};

// The bits whose flipping makes a word's elements unsigned, and with `reverse` also turns their order round.
inline uint32_t lanes_flip(enum dtype dtype, bool reverse)
{
    if (dtype == DTYPE_F32)
        return reverse ? 0x80000000 : 0;
    return (dtype == DTYPE_I8    ? 0x80808080
            : dtype == DTYPE_I16 ? 0x80008000
                                 : 0) ^
           (reverse ? 0xffffffff : 0);
}
