/* The two 16-bit floats, as their bits. Widening is exact. Narrowing rounds once, to nearest even; overflow
 * gives an infinity, and any NaN the default quiet one. Branch-free enough for loops to vectorise. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float half_float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t half_bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float f32_of_bf16(uint16_t half)
{
    return half_float_of_bits((uint32_t)half << 16);
}

static inline float f32_of_f16(uint16_t half)
{
    uint32_t magnitude = half & 0x7fffU, bits = (magnitude << 13) + ((127 - 15) << 23);
    bits = magnitude >= 0x7c00 ? bits | 0x7f800000 : bits;
    bits = magnitude < 0x400 ? half_bits_of_float((float)(int32_t)magnitude * 0x1p-24F) : bits;
    return half_float_of_bits(bits | (uint32_t)(half & 0x8000) << 16);
}

static inline uint16_t bf16_of_f32(float value)
{
    uint32_t bits = half_bits_of_float(value);
    return value != value ? 0x7fc0 : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline uint16_t f16_of_f32(float value)
{
    float size = fabsf(value);
    uint32_t bits = half_bits_of_float(size);
    uint32_t half = (bits - ((127 - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* Beside 0.5, the last place of an f32 is that of a subnormal f16, so the addition does the rounding. */
    half = size < 0x1p-14F ? half_bits_of_float(size + 0.5F) - half_bits_of_float(0.5F) : half;
    half = size >= 0x1p16F ? 0x7c00 : half;
    return value != value ? 0x7e00 : (uint16_t)(half | (half_bits_of_float(value) >> 16 & 0x8000));
}

/* Rounds toward zero, and sets the last bit if that lost anything. A second rounding, to a 16-bit float,
 * then gives what one alone would. */
static inline float f32_rounded_to_odd(double value)
{
    float nearest = (float)value;
    uint32_t bits = half_bits_of_float(nearest) - (fabs((double)nearest) > fabs(value));
    return half_float_of_bits(bits | ((double)nearest != value));
}

static inline uint16_t f16_of_f64(double value)
{
    return f16_of_f32(f32_rounded_to_odd(value));
}

static inline uint16_t bf16_of_f64(double value)
{
    return bf16_of_f32(f32_rounded_to_odd(value));
}
