/* Elements whose dtype is known only at run time, as their bits. For the host and the device. Where the dtype
 * is a constant, only its own code is left. */
#pragma once

#include "kernels/expr/scalar.h"
#include "protocol/array.h"

#ifdef __CUDA_ARCH__
#define UNROLLED _Pragma("unroll")
#define UNROLLED_BY_4 _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1")
#else
#define UNROLLED
#define UNROLLED_BY_4
#define ROLLED
#endif

typedef uint32_t __attribute__((may_alias)) any_32_bits;
typedef uint64_t __attribute__((may_alias)) any_64_bits;

/* These look the dtype up in the bits of a constant, which needs no branch. */
#define SIZE_DIGIT(id, name, type) | (uint64_t)sizeof(type) << 4 * id
#define SIGNED_BIT(id, name, type) | ((type)-1 < 1) << id

PORTABLE unsigned element_size(enum dtype dtype)
{
    return (0 FOR_EACH_DTYPE(SIZE_DIGIT)) >> 4 * dtype & 15;
}

/* All of an element's bits. */
PORTABLE uint64_t element_mask(enum dtype dtype)
{
    return UINT64_MAX >> (64 - 8 * element_size(dtype));
}

/* Its sign bit, or 0 if it has none. */
PORTABLE uint64_t element_sign(enum dtype dtype)
{
    return (uint64_t)((0 FOR_EACH_DTYPE(SIGNED_BIT)) >> dtype & 1) << (8 * element_size(dtype) - 1);
}

PORTABLE uint64_t element_load(const void *array, int64_t index, enum dtype dtype)
{
    if (dtype <= DTYPE_I8)
        return ((const uint8_t *)array)[index];
    if (dtype <= DTYPE_I16)
        return ((const uint16_t *)array)[index];
    return element_size(dtype) == 4 ? ((const any_32_bits *)array)[index]
                                    : ((const any_64_bits *)array)[index];
}

PORTABLE void element_store(void *array, int64_t index, enum dtype dtype, uint64_t bits)
{
    if (dtype <= DTYPE_I8)
        ((uint8_t *)array)[index] = (uint8_t)bits;
    else if (dtype <= DTYPE_I16)
        ((uint16_t *)array)[index] = (uint16_t)bits;
    else if (element_size(dtype) == 4)
        ((any_32_bits *)array)[index] = (uint32_t)bits;
    else
        ((any_64_bits *)array)[index] = bits;
}

/* An integer, widened to an i64 unless it is a u64. */
PORTABLE uint64_t element_integer(uint64_t bits, enum dtype dtype)
{
    return (bits ^ element_sign(dtype)) - element_sign(dtype);
}

PORTABLE double element_real(uint64_t bits, enum dtype dtype)
{
    if (dtype >= DTYPE_F32)
        return dtype == DTYPE_F32 ? f32_of_bits((uint32_t)bits) : f64_of_bits(bits);
    return dtype == DTYPE_U64 ? (double)bits : (double)(int64_t)element_integer(bits, dtype);
}

PORTABLE bool element_is_nan(uint64_t bits, enum dtype dtype)
{
    uint64_t infinity = dtype == DTYPE_F32   ? 0x7f800000
                        : dtype == DTYPE_F64 ? 0x7ff0000000000000
                                             : UINT64_MAX;
    return (bits & element_mask(dtype) >> 1) > infinity;
}

/* These two convert as a map stores: to nearest even and clamped, with NaN as 0. `value` is an
 * element_integer of the dtype `from`. */
PORTABLE uint64_t element_of_integer(uint64_t value, enum dtype from, enum dtype to)
{
    if (to == DTYPE_F32)
        return bits_of_f32(from == DTYPE_U64 ? (float)value : (float)(int64_t)value);
    if (to == DTYPE_F64)
        return bits_of_f64(from == DTYPE_U64 ? (double)value : (double)(int64_t)value);
    uint64_t least = 0 - element_sign(to), most = element_mask(to) - element_sign(to);
    if (from != DTYPE_U64 && (int64_t)value < 0)
        return (uint64_t)max_i64((int64_t)value, (int64_t)least) & element_mask(to);
    return min_u64(value, most);
}

PORTABLE uint64_t element_of_real(double value, enum dtype to)
{
    if (to >= DTYPE_F32)
        return to == DTYPE_F32 ? bits_of_f32(canonical_f32((float)value)) : bits_of_f64(canonical_f64(value));
    if (to == DTYPE_U64)
        return store_u64_f64(value);
    return element_of_integer((uint64_t)store_i64_f64(value), DTYPE_I64, to);
}

/* A key is as wide as its element, and keys are in the order of their values, with -0 before 0. A float's
 * least and greatest keys are NaNs. */
PORTABLE uint64_t element_key(uint64_t bits, enum dtype dtype)
{
    return bits ^
           (dtype >= DTYPE_F32 && bits & element_sign(dtype) ? element_mask(dtype) : element_sign(dtype));
}

PORTABLE uint64_t element_of_key(uint64_t key, enum dtype dtype)
{
    return key ^
           (dtype >= DTYPE_F32 && !(key & element_sign(dtype)) ? element_mask(dtype) : element_sign(dtype));
}
