/* What each instruction does to one element, on both back ends: NAME_DTYPE for each NAME in opcodes.def.
 * Every function is defined for all arguments, except quotient and remainder. */
#pragma once

#include "kernels/expr/portable.h"

/* For functions of dozens of machine instructions, which a long expression calls rather than repeats. */
#ifdef EXPR_OUT_OF_LINE
#define BULKY static __device__ __noinline__
#else
#define BULKY PORTABLE
#endif

/* It is exact for 32 bits, and a CPU's vectors cannot divide integers. */
#ifdef __CUDACC__
#define DIVIDES_AS_F64(T) false
#else
#define DIVIDES_AS_F64(T) (sizeof(T) == 4)
#endif

// clang-format off
#define ORDERED_FUNCTIONS(D, T)                                                                              \
    PORTABLE int32_t less_##D(T a, T b) { return a < b; }                                                    \
    PORTABLE int32_t at_most_##D(T a, T b) { return a <= b; }                                                \
    PORTABLE int32_t equal_##D(T a, T b) { return a == b; }                                                  \
    PORTABLE int32_t unequal_##D(T a, T b) { return a != b; }                                                \
    PORTABLE T select_##D(T a, T b, int32_t first) { return first ? a : b; }

/* U is T without its sign, in which overflow wraps. */
#define INTEGER_FUNCTIONS(D, T, U)                                                                           \
    ORDERED_FUNCTIONS(D, T)                                                                                  \
    PORTABLE T add_##D(T a, T b) { return (T)((U)a + (U)b); }                                                \
    PORTABLE T subtract_##D(T a, T b) { return (T)((U)a - (U)b); }                                           \
    PORTABLE T multiply_##D(T a, T b) { return (T)((U)a * (U)b); }                                           \
    PORTABLE T negate_##D(T a) { return (T)(0 - (U)a); }                                                     \
    PORTABLE T abs_##D(T a) { return a > 0 || (T)-1 > 0 ? a : negate_##D(a); }                               \
    PORTABLE T min_##D(T a, T b) { return a < b ? a : b; }                                                   \
    PORTABLE T max_##D(T a, T b) { return a > b ? a : b; }                                                   \
    PORTABLE T and_##D(T a, T b) { return a & b; }                                                           \
    PORTABLE T or_##D(T a, T b) { return a | b; }                                                            \
    PORTABLE T xor_##D(T a, T b) { return a ^ b; }                                                           \
    PORTABLE T shift_left_##D(T a, T b) { return (U)b < 8 * sizeof a ? (T)((U)a << b) : 0; }                 \
    PORTABLE T shift_right_##D(T a, T b) { return (U)b < 8 * sizeof a ? a >> b : a >> (8 * sizeof a - 1) >> 1; } \
    /* For a >= 0 and b > 0 only. */                                                                         \
    PORTABLE T quotient_##D(T a, T b) { return DIVIDES_AS_F64(T) ? (T)((double)a / b) : (T)((U)a / (U)b); }  \
    PORTABLE T remainder_##D(T a, T b) { return a - quotient_##D(a, b) * b; }                                \
    BULKY T power_##D(T a, T b)                                                                              \
    {                                                                                                        \
        U product = 1, square = (U)a;                                                                        \
        for (U rest = (U)b; rest; rest >>= 1, square *= square)                                              \
            product *= rest & 1 ? square : 1;                                                                \
        return (T)product;                                                                                   \
    }

/* Dividing the least integer by -1 traps on some processors. */
#define SIGNED_FUNCTIONS(D, T, U)                                                                            \
    INTEGER_FUNCTIONS(D, T, U)                                                                               \
    BULKY T floor_divide_##D(T a, T b)                                                                       \
    {                                                                                                        \
        if (b == 0 || b == -1)                                                                               \
            return multiply_##D(a, b);                                                                       \
        T rest = a % b;                                                                                      \
        return a / b - (rest != 0 && (rest ^ b) < 0);                                                        \
    }                                                                                                        \
    BULKY T modulo_##D(T a, T b)                                                                             \
    {                                                                                                        \
        T rest = b == 0 || b == -1 ? 0 : a % b;                                                              \
        return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;                                                \
    }

/* F is the suffix of T's functions in libm. */
#define REAL_FUNCTIONS(D, T, F)                                                                              \
    ORDERED_FUNCTIONS(D, T)                                                                                  \
    PORTABLE T add_##D(T a, T b) { return a + b; }                                                           \
    PORTABLE T subtract_##D(T a, T b) { return a - b; }                                                      \
    PORTABLE T multiply_##D(T a, T b) { return a * b; }                                                      \
    PORTABLE T negate_##D(T a) { return -a; }                                                                \
    PORTABLE T abs_##D(T a) { return fabs##F(a); }                                                           \
    PORTABLE T min_##D(T a, T b) { return ((a <= b) | (a != a)) ? a : b; }                                   \
    PORTABLE T max_##D(T a, T b) { return ((a >= b) | (a != a)) ? a : b; }                                   \
    PORTABLE T floor_##D(T a) { return floor##F(a); }                                                        \
    PORTABLE T ceil_##D(T a) { return ceil##F(a); }                                                          \
    PORTABLE T truncate_##D(T a) { return trunc##F(a); }                                                     \
    PORTABLE T round_##D(T a) { return rint##F(a); }                                                         \
    BULKY T divide_##D(T a, T b) { return a / b; }                                                           \
    BULKY T sqrt_##D(T a) { return sqrt##F(a); }                                                             \
    BULKY T exp_##D(T a) { return exp##F(a); }                                                               \
    BULKY T log_##D(T a) { return log##F(a); }                                                               \
    BULKY T sin_##D(T a) { return sin##F(a); }                                                               \
    BULKY T cos_##D(T a) { return cos##F(a); }                                                               \
    BULKY T tanh_##D(T a) { return tanh##F(a); }                                                             \
    BULKY T tan_##D(T a) { return tan##F(a); }                                                               \
    BULKY T log2_##D(T a) { return log2##F(a); }                                                             \
    BULKY T log10_##D(T a) { return log10##F(a); }                                                           \
    BULKY T log1p_##D(T a) { return log1p##F(a); }                                                           \
    BULKY T atan2_##D(T a, T b) { return atan2##F(a, b); }                                                   \
    BULKY T power_##D(T a, T b) { return pow##F(a, b); }                                                     \
    BULKY T modulo_##D(T a, T b)                                                                             \
    {                                                                                                        \
        T rest = fmod##F(a, b);                                                                              \
        return rest == 0 ? copysign##F((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest;                   \
    }                                                                                                        \
    /* Agrees with modulo, which the floor of the rounded a / b would not: 1 // 0.1 is 9. */                 \
    BULKY T floor_divide_##D(T a, T b)                                                                       \
    {                                                                                                        \
        T rest = fmod##F(a, b);                                                                              \
        T nearly = (a - rest) / b - (T)(rest != 0 && (rest < 0) != (b < 0)), whole = floor##F(nearly);       \
        if (b == 0 || nearly == 0)                                                                           \
            return b == 0 ? a / b : copysign##F((T)0, a / b);                                                \
        return nearly - whole > (T)0.5 ? whole + 1 : whole;                                                  \
    }                                                                                                        \
    STORE_FUNCTION(store_i32_##D, T, F, int32_t, -0x1p31, 0x1p31, 0x7fffffff, int_rn)                        \
    STORE_FUNCTION(store_i64_##D, T, F, int64_t, -0x1p63, 0x1p63, 0x7fffffffffffffff, ll_rn)                 \
    STORE_FUNCTION(store_u64_##D, T, F, uint64_t, 0, 0x1p64, 0xffffffffffffffff, ull_rn)

/* Rounds half to even and clamps, with NaN as 0. A GPU's conversion does the first two by itself. */
#ifdef __CUDACC__
#define STORE_FUNCTION(name, T, F, I, LOW, END, TOP, INTRINSIC)                                              \
    PORTABLE I name(T a) { return a != a ? 0 : __##T##2##INTRINSIC(a); }
#else
#define STORE_FUNCTION(name, T, F, I, LOW, END, TOP, INTRINSIC)                                              \
    PORTABLE I name(T a)                                                                                     \
    {                                                                                                        \
        T whole = rint##F(a == a ? a : 0);                                                                   \
        return whole >= (T)END ? TOP : (I)(whole > (T)LOW ? whole : (T)LOW);                                 \
    }
#endif

SIGNED_FUNCTIONS(i32, int32_t, uint32_t)
SIGNED_FUNCTIONS(i64, int64_t, uint64_t)
INTEGER_FUNCTIONS(u64, uint64_t, uint64_t)
BULKY uint64_t floor_divide_u64(uint64_t a, uint64_t b) { return b ? a / b : 0; }
BULKY uint64_t modulo_u64(uint64_t a, uint64_t b) { return b ? a % b : 0; }
REAL_FUNCTIONS(f32, float, f)
REAL_FUNCTIONS(f64, double, )
// clang-format on

#ifndef __CUDACC__
#include "protocol/half.h"
#else
/* As in that header, by the GPU's own conversions where every GPU has them. */
PORTABLE float f32_of_f16(uint16_t half)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

PORTABLE uint16_t f16_of_f32(float value)
{
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return value != value ? 0x7e00 : half;
}

PORTABLE float f32_of_bf16(uint16_t half)
{
    return f32_of_bits((uint32_t)half << 16);
}

PORTABLE uint16_t bf16_of_f32(float value)
{
    uint32_t bits = bits_of_f32(value);
    return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

PORTABLE float f32_rounded_to_odd(double value)
{
    float inward = __double2float_rz(value);
    return f32_of_bits(bits_of_f32(inward) | (inward != value));
}

PORTABLE uint16_t f16_of_f64(double value)
{
    return f16_of_f32(f32_rounded_to_odd(value));
}

PORTABLE uint16_t bf16_of_f64(double value)
{
    return bf16_of_f32(f32_rounded_to_odd(value));
}
#endif
