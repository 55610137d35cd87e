#include "kernels/blur/cpu_loops.h"

#include "kernels/runtime/workers.h"

#include <float.h>
#include <string.h>
#include <tgmath.h>

/* A block of sums stays in registers across a group of terms. Groups also keep long sums' rounding small. */
enum { BLOCK = 32, GROUP = 32 };

#define INLINED static inline __attribute__((always_inline))

#define DEFINE_COMBINE(name, type, sum_type)                                                                 \
    INLINED void block_##name(sum_type *out, const sum_type *base, const type *const *lines,                 \
                              const sum_type *weights, int count, size_t at, int length)                     \
    {                                                                                                        \
        sum_type sums[BLOCK];                                                                                \
        for (int i = 0; i < length; i++)                                                                     \
            sums[i] = weights[0] * lines[0][at + i];                                                         \
        for (int k = 1; k < count; k++)                                                                      \
            _Pragma("GCC unroll 4") for (int i = 0; i < length; i++) sums[i] +=                              \
                weights[k] * lines[k][at + i];                                                               \
        for (int i = 0; base && i < length; i++)                                                             \
            sums[i] += base[at + i];                                                                         \
        for (int i = 0; i < length; i++)                                                                     \
            out[at + i] = sums[i];                                                                           \
    }                                                                                                        \
                                                                                                             \
    VECTORISED static void combine_##name(void *out, const void *base, const struct term *terms, int count,  \
                                          size_t offset, size_t length)                                      \
    {                                                                                                        \
        if (count == 0 && !base)                                                                             \
            memset(out, 0, length * sizeof(sum_type));                                                       \
        else if (count == 0)                                                                                 \
            memmove(out, base, length * sizeof(sum_type));                                                   \
        for (; count > 0; count -= GROUP, terms += GROUP, base = out) {                                      \
            const type *lines[GROUP];                                                                        \
            sum_type weights[GROUP];                                                                         \
            int group = count < GROUP ? count : GROUP;                                                       \
            for (int k = 0; k < group; k++) {                                                                \
                lines[k] = (const type *)terms[k].line + offset;                                             \
                weights[k] = (sum_type)terms[k].weight;                                                      \
            }                                                                                                \
            size_t at = 0;                                                                                   \
            for (; at + BLOCK <= length; at += BLOCK)                                                        \
                block_##name(out, base, lines, weights, group, at, BLOCK);                                   \
            for (; at < length; at++)                                                                        \
                block_##name(out, base, lines, weights, group, at, 1);                                       \
        }                                                                                                    \
    }

/* Sums are shifted to be positive, where truncating is flooring. A box's quotient cannot round up to the next
 * integer, since its sums fit the mantissa. */
#define DEFINE_INTEGER_DIVIDE(name, type, sum_type, lowest)                                                  \
    VECTORISED static void divide_##name(void *out, const void *sums, double total, bool box, size_t length) \
    {                                                                                                        \
        type *restrict to = out;                                                                             \
        const sum_type *restrict from = sums;                                                                \
        sum_type divisor = (sum_type)total, inverse = (sum_type)(1 / total);                                 \
        sum_type shift = (sum_type)(box ? floor(total / 2) - (lowest)*total : 0.5 - (lowest));               \
        if (box)                                                                                             \
            for (size_t i = 0; i < length; i++)                                                              \
                to[i] = (type)((int32_t)((from[i] + shift) / divisor) + (lowest));                           \
        else                                                                                                 \
            for (size_t i = 0; i < length; i++)                                                              \
                to[i] = (type)((int32_t)(from[i] * inverse + shift) + (lowest));                             \
    }

/* Rounding must not carry a mean of finite values to infinity. */
#define DEFINE_FLOAT_DIVIDE(name, type, highest)                                                             \
    VECTORISED static void divide_##name(void *out, const void *sums, double total, bool box, size_t length) \
    {                                                                                                        \
        (void)box;                                                                                           \
        type *restrict to = out;                                                                             \
        const type *restrict from = sums;                                                                    \
        for (size_t i = 0; i < length; i++) {                                                                \
            type mean = from[i] / (type)total;                                                               \
            bool overflowed = (fabs(mean) > (highest)) & (fabs(from[i]) <= (highest));                       \
            to[i] = overflowed ? copysign(highest, mean) : mean;                                             \
        }                                                                                                    \
    }

DEFINE_COMBINE(f32, float, float)
DEFINE_COMBINE(f64, double, double)
DEFINE_FLOAT_DIVIDE(f32, float, FLT_MAX)
DEFINE_FLOAT_DIVIDE(f64, double, DBL_MAX)

#define DEFINE_INTEGER_LOOPS(name, type, lowest)                                                             \
    DEFINE_COMBINE(name, type, float)                                                                        \
    DEFINE_COMBINE(name##_wide, type, double)                                                                \
    DEFINE_INTEGER_DIVIDE(name, type, float, lowest)                                                         \
    DEFINE_INTEGER_DIVIDE(name##_wide, type, double, lowest)

DEFINE_INTEGER_LOOPS(u8, uint8_t, 0)
DEFINE_INTEGER_LOOPS(u16, uint16_t, 0)
DEFINE_INTEGER_LOOPS(i16, int16_t, INT16_MIN)

const struct blur_loops *blur_loops_for(enum dtype dtype, int64_t window)
{
#define IN_FLOATS(name)                                                                                      \
    {                                                                                                        \
        sizeof(float), combine_##name, combine_f32, divide_##name                                            \
    }
#define IN_DOUBLES(name)                                                                                     \
    {                                                                                                        \
        sizeof(double), combine_##name, combine_f64, divide_##name                                           \
    }
    static const struct blur_loops loops[DTYPE_COUNT][2] = {
        [DTYPE_U8] = {IN_FLOATS(u8), IN_DOUBLES(u8_wide)},
        [DTYPE_U16] = {IN_FLOATS(u16), IN_DOUBLES(u16_wide)},
        [DTYPE_I16] = {IN_FLOATS(i16), IN_DOUBLES(i16_wide)},
        [DTYPE_F32] = {IN_FLOATS(f32)},
        [DTYPE_F64] = {IN_DOUBLES(f64)},
    };
    bool wide = !dtype_is_float(dtype) && window << 8 * dtype_size(dtype) > 1 << FLT_MANT_DIG;
    return &loops[dtype][wide];
}
