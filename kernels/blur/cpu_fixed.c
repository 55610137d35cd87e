/* The loops of a narrow u8 Gaussian, in 16-bit fixed point. Mirrored taps are added before they are weighed.
 * A column's sum has 7 bits of fraction, so that two still fit, and a window's has 8.
 *
 * On each axis, each of the radius + 1 pairs may be off by half of 1/256 for its weight, and by as much for
 * its product. At a row's ends the sum is divided by as little as a half, which doubles the latter. With
 * 3/256 for the rest, that stays within the 1/4 that a result may stray before it is rounded. */
#include "kernels/blur/cpu_loops.h"
#include "kernels/runtime/workers.h"

#include <math.h>
#include <sys/param.h>

#ifndef __clang__
#pragma GCC optimize "no-loop-unroll-and-jam" /* which leaves the sums scalar */
#endif

enum { MAX_RADIUS = 23, LONG_BLOCK = 64, SHORT_BLOCK = 16 };
_Static_assert(5 * (MAX_RADIUS + 1) / 2 + 3 <= 256 / 4, "the error above");

/* Two lines, and the weight of their mean in 65536ths. */
struct pair {
    const void *first, *second;
    uint16_t weight;
};

/* Pairs terms of equal weight from the outside in. One without a match is paired with itself. */
INLINED int fold(struct pair *pairs, const struct term *terms, int count)
{
    int folded = 0;
    for (int low = 0, high = count - 1; low <= high;) {
        const struct term *first = &terms[low], *second = &terms[high];
        if (first->weight < second->weight)
            second = first;
        else if (second->weight < first->weight)
            first = second;
        low += first == &terms[low];
        high -= second == &terms[high];
        double weight = first->weight * (first == second ? 1 << 16 : 2 << 16);
        pairs[folded++] = (struct pair){first->line, second->line, (uint16_t)MIN(weight + 0.5, UINT16_MAX)};
    }
    return folded;
}

/* The mean of a pair at one place, with 8 bits of fraction. */
INLINED uint16_t pair_mean(const struct pair *pair, size_t at, bool of_samples)
{
    if (of_samples)
        return (uint16_t)((((const uint8_t *)pair->first)[at] + ((const uint8_t *)pair->second)[at]) << 7);
    return (uint16_t)(((const uint16_t *)pair->first)[at] + ((const uint16_t *)pair->second)[at]);
}

INLINED void sum_block(uint16_t *restrict out, const struct pair *pairs, int count, size_t at, int length,
                       bool of_samples)
{
    uint16_t sums[LONG_BLOCK];
    for (int i = 0; i < length; i++)
        sums[i] = (uint16_t)(count / 2); /* what truncating the products loses on average */
    for (const struct pair *pair = pairs; pair < pairs + count; pair++)
#ifndef __clang__
#pragma GCC unroll 4 /* no further, or a short block is unrolled before it can be vectorised */
#endif
        for (int i = 0; i < length; i++)
            sums[i] += (uint16_t)((uint32_t)pair_mean(pair, at + i, of_samples) * pair->weight >> 16);
    for (int i = 0; i < length; i++)
        out[i] = of_samples ? sums[i] >> 1 : sums[i];
}

INLINED void combine(uint16_t *restrict out, const struct term *terms, int count, size_t offset,
                     size_t length, bool of_samples)
{
    struct pair pairs[2 * MAX_RADIUS + 1];
    count = fold(pairs, terms, count);
    size_t at = 0;
    for (; at + LONG_BLOCK <= length; at += LONG_BLOCK)
        sum_block(out + at, pairs, count, offset + at, LONG_BLOCK, of_samples);
    for (; at < length && length >= SHORT_BLOCK; at += SHORT_BLOCK) {
        at = MIN(at, length - SHORT_BLOCK); /* the last overlaps the one before */
        sum_block(out + at, pairs, count, offset + at, SHORT_BLOCK, of_samples);
    }
    for (; at < length; at++)
        sum_block(out + at, pairs, count, offset + at, 1, of_samples);
}

VECTORISED static void combine_samples(void *out, const void *base, const struct term *terms, int count,
                                       size_t offset, size_t length)
{
    (void)base;
    combine(out, terms, count, offset, length, true);
}

VECTORISED static void combine_sums(void *out, const void *base, const struct term *terms, int count,
                                    size_t offset, size_t length)
{
    (void)base;
    combine(out, terms, count, offset, length, false);
}

VECTORISED static void divide(void *out, const void *sums, double total, size_t length)
{
    uint8_t *restrict to = out;
    const uint16_t *restrict from = sums;
    if (fabs(total - 1) < 1e-6) {
        for (size_t i = 0; i < length; i++)
            to[i] = (uint8_t)((uint16_t)(from[i] + 128) >> 8);
        return;
    }
    float inverse = (float)(1 / (256 * total));
    for (size_t i = 0; i < length; i++)
        to[i] = (uint8_t)((float)from[i] * inverse + 0.5F);
}

const struct blur_loops *fixed_point_loops_for(const struct image *image, int radius)
{
    static const struct blur_loops loops = {
        .sum_size = sizeof(uint16_t),
        .combine_samples = combine_samples,
        .combine_sums = combine_sums,
        .divide = divide,
        .fixed_point = true,
    };
    bool accurate = image->dtype == DTYPE_U8 && radius <= MAX_RADIUS && radius < image->width;
    return accurate && image->width * image->channels >= SHORT_BLOCK ? &loops : NULL;
}
