#include "kernels/blur/cpu_loops.h"

#include "kernels/runtime/workers.h"

#include <float.h>
#include <string.h>
#include <tgmath.h>

#ifndef __clang__
#pragma GCC optimize "no-loop-unroll-and-jam" /* which leaves the sums scalar */
#endif

/* A block of sums stays in registers across a group of terms. Groups also keep long sums' rounding small. */
enum { BLOCK = 32, GROUP = 32 };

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

#define DEFINE_SLIDE_DOWN(name, type)                                                                        \
    VECTORISED static void slide_down_##name(void *sums, const void *entering, const void *leaving,          \
                                             size_t length)                                                  \
    {                                                                                                        \
        int32_t *restrict to = sums;                                                                         \
        const type *added = entering, *removed = leaving;                                                    \
        for (size_t i = 0; i < length; i++)                                                                  \
            to[i] += added[i] - removed[i];                                                                  \
    }

/* Means are raised to be positive, where truncating is flooring. */
#define DEFINE_GAUSSIAN_DIVIDE(name, type, lowest)                                                           \
    VECTORISED static void divide_##name(void *out, const void *sums, double total, size_t length)           \
    {                                                                                                        \
        type *restrict to = out;                                                                             \
        const float *restrict from = sums;                                                                   \
        float inverse = (float)(1 / total);                                                                  \
        for (size_t i = 0; i < length; i++)                                                                  \
            to[i] = (type)((int32_t)(from[i] * inverse + (0.5F - (lowest))) + (lowest));                     \
    }

/* An extra half keeps each quotient 0.5 / total from an integer, which is more than the product's error. */
#define DEFINE_BOX_DIVIDE(name, type, sum_type, lowest)                                                      \
    VECTORISED static void divide_##name(void *out, const void *sums, double total, size_t length)           \
    {                                                                                                        \
        type *restrict to = out;                                                                             \
        const sum_type *restrict from = sums;                                                                \
        double inverse = 1 / total, bias = floor(total / 2) + 0.5 - (lowest)*total;                          \
        if (total * (1 << 8 * sizeof(type)) < 1 << 21)                                                       \
            for (size_t i = 0; i < length; i++)                                                              \
                to[i] = (type)((int32_t)(((float)from[i] + (float)bias) * (float)inverse) + (lowest));       \
        else                                                                                                 \
            for (size_t i = 0; i < length; i++)                                                              \
                to[i] = (type)((int32_t)((from[i] + bias) * inverse) + (lowest));                            \
    }

/* Rounding must not carry a mean of finite values to infinity. */
#define DEFINE_FLOAT_DIVIDE(name, type, highest)                                                             \
    VECTORISED static void divide_##name(void *out, const void *sums, double total, size_t length)           \
    {                                                                                                        \
        type *restrict to = out;                                                                             \
        const type *restrict from = sums;                                                                    \
        for (size_t i = 0; i < length; i++) {                                                                \
            type mean = from[i] / (type)total;                                                               \
            bool overflowed = fabs(mean) > (highest) && fabs(from[i]) <= (highest);                          \
            to[i] = overflowed ? copysign(highest, mean) : mean;                                             \
        }                                                                                                    \
    }

DEFINE_COMBINE(f32, float, float)
DEFINE_COMBINE(f64, double, double)
DEFINE_FLOAT_DIVIDE(f32, float, FLT_MAX)
DEFINE_FLOAT_DIVIDE(f64, double, DBL_MAX)

#define DEFINE_INTEGER_LOOPS(name, type, lowest)                                                             \
    DEFINE_COMBINE(name, type, float)                                                                        \
    DEFINE_GAUSSIAN_DIVIDE(name, type, lowest)                                                               \
    DEFINE_COMBINE(name##_box, type, int32_t)                                                                \
    DEFINE_SLIDE_DOWN(name##_box, type)                                                                      \
    DEFINE_BOX_DIVIDE(name##_box, type, int32_t, lowest)

#define DEFINE_WIDE_LOOPS(name, type, lowest)                                                                \
    DEFINE_COMBINE(name##_wide, type, double)                                                                \
    DEFINE_BOX_DIVIDE(name##_wide, type, double, lowest)

DEFINE_INTEGER_LOOPS(u8, uint8_t, 0)
DEFINE_INTEGER_LOOPS(u16, uint16_t, 0)
DEFINE_INTEGER_LOOPS(i16, int16_t, INT16_MIN)
DEFINE_WIDE_LOOPS(u16, uint16_t, 0)
DEFINE_WIDE_LOOPS(i16, int16_t, INT16_MIN)

void blur_fill_weights(double *weights, double *half_totals, int radius, double falloff)
{
    for (int k = 0; k <= radius; k++) {
        weights[k] = exp(-falloff * k * k);
        half_totals[k] = k == 0 ? 0.5 : half_totals[k - 1] + weights[k];
    }
}

const struct blur_loops *blur_loops_for(enum dtype dtype, int64_t window)
{
#define IN_FLOATS(name) sizeof(float), combine_##name, combine_f32, divide_##name, NULL, false
#define IN_DOUBLES(name) sizeof(double), combine_##name, combine_f64, divide_##name, NULL, false
#define IN_INTEGERS(name) sizeof(int32_t), combine_##name, NULL, divide_##name, slide_down_##name, false
    enum { WEIGHTED, BOX, WIDE_BOX, KINDS };
    static const struct blur_loops loops[DTYPE_COUNT][KINDS] = {
        [DTYPE_U8] = {{IN_FLOATS(u8)}, {IN_INTEGERS(u8_box)}}, /* whose widest box fits */
        [DTYPE_U16] = {{IN_FLOATS(u16)}, {IN_INTEGERS(u16_box)}, {IN_DOUBLES(u16_wide)}},
        [DTYPE_I16] = {{IN_FLOATS(i16)}, {IN_INTEGERS(i16_box)}, {IN_DOUBLES(i16_wide)}},
        [DTYPE_F32] = {{IN_FLOATS(f32)}},
        [DTYPE_F64] = {{IN_DOUBLES(f64)}},
    };
    if (window == 0 || dtype_is_float(dtype))
        return &loops[dtype][WEIGHTED];
    return &loops[dtype][window << 8 * dtype_size(dtype) <= INT32_MAX ? BOX : WIDE_BOX];
}

typedef uint32_t quad __attribute__((vector_size(4 * sizeof(uint32_t)), aligned(4), may_alias));

/* Each sum is the one a pixel before, plus the pixel that enters and less the one that leaves. A vector holds
 * as many whole pixels as fit, and takes their prefix sums within itself. */
INLINED void slide(int32_t *out, const int32_t *line, size_t width, int taps, int channels)
{
    quad sums = {0};
    for (int k = 0; k < taps; k++)
        sums += *(const quad *)(line + k * channels);
    *(quad *)out = sums;
    if (channels < 3)
        sums = (quad){sums[0], sums[channels - 1], sums[0], sums[channels - 1]};

    for (size_t i = 0; i < (width - 1) * channels; i += channels == 3 ? 3 : 4) {
        quad change = *(const quad *)(line + i + taps * channels) - *(const quad *)(line + i);
        if (channels == 1)
            change += (quad){0, change[0], change[1], change[2]};
        if (channels < 3)
            change += (quad){0, 0, change[0], change[1]};
        *(quad *)(out + i + channels) = sums + change;
        sums += channels == 1   ? (quad){change[3], change[3], change[3], change[3]}
                : channels == 2 ? (quad){change[2], change[3], change[2], change[3]}
                                : change;
    }
}

void slide_along_line(int32_t *out, const int32_t *line, size_t width, int taps, int channels)
{
    if (channels == 1)
        slide(out, line, width, taps, 1);
    else if (channels == 2)
        slide(out, line, width, taps, 2);
    else if (channels == 3)
        slide(out, line, width, taps, 3);
    else
        slide(out, line, width, taps, 4);
}
