/* The base of the headers that are compiled as C, by nvcc and by NVRTC, which has no standard headers. */
#pragma once

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long int64_t;
typedef unsigned long uint64_t;
#else
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#endif

#ifdef __CUDACC__
#define PORTABLE __device__ __forceinline__
#else
#define PORTABLE static inline
#endif

#define BIT_CAST(name, from, to)                                                                             \
    PORTABLE to name(from value)                                                                             \
    {                                                                                                        \
        to result;                                                                                           \
        memcpy(&result, &value, sizeof result);                                                              \
        return result;                                                                                       \
    }
BIT_CAST(bits_of_f32, float, uint32_t)
BIT_CAST(bits_of_f64, double, uint64_t)
BIT_CAST(f32_of_bits, uint32_t, float)
BIT_CAST(f64_of_bits, uint64_t, double)

/* Processors disagree on the sign and payload of a NaN that they make, so results hold only these two. */
PORTABLE float canonical_f32(float a)
{
    return f32_of_bits(a != a ? 0x7fc00000u : bits_of_f32(a));
}

PORTABLE double canonical_f64(double a)
{
    return f64_of_bits(a != a ? 0x7ff8000000000000u : bits_of_f64(a));
}

enum { EXPR_BLOCK_THREADS = 256, DIGIT_WORDS = 4 /* of a kernel's argument */ };
