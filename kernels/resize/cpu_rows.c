#include "kernels/resize/cpu_rows.h"

#include "kernels/runtime/workers.h"

#define INLINED static inline __attribute__((always_inline))

enum { STRETCH = 1024 /* sums that stay in the cache through all their taps */, LANES = 4 };

#define REAL_WEIGHTED(colour, alpha) ((double)(colour) * (alpha))

#define DEFINE_ADD_ROWS(name, type, sum_type, weighted)                                                      \
    INLINED void add_weighted_##name(sum_type *restrict sums, const type *row, sum_type weight,              \
                                     size_t length, int period)                                              \
    {                                                                                                        \
        for (size_t i = 0; i < length; i += period) {                                                        \
            type alpha = row[i + period - 1];                                                                \
            for (int c = 0; c < period - 1; c++)                                                             \
                sums[i + c] += weight * weighted(row[i + c], alpha);                                         \
            sums[i + period - 1] += weight * alpha;                                                          \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    VECTORISED static void add_rows_##name(sum_type *restrict sums, const type *rows, int64_t pitch,         \
                                           const sum_type *weights, int count, size_t length, int period)    \
    {                                                                                                        \
        for (size_t at = 0; at < length; at += STRETCH) {                                                    \
            size_t part = smaller(STRETCH, length - at);                                                     \
            memset(sums + at, 0, part * sizeof *sums);                                                       \
            for (int k = 0; k < count; k++) {                                                                \
                const type *row = rows + k * pitch + at;                                                     \
                if (period == 4)                                                                             \
                    add_weighted_##name(sums + at, row, weights[k], part, 4);                                \
                else if (period == 2)                                                                        \
                    add_weighted_##name(sums + at, row, weights[k], part, 2);                                \
                else                                                                                         \
                    add_weighted_##name(sums + at, row, weights[k], part, 1);                                \
            }                                                                                                \
        }                                                                                                    \
    }

DEFINE_ADD_ROWS(u8, uint8_t, uint32_t, u8_weighted)
DEFINE_ADD_ROWS(u16, uint16_t, double, REAL_WEIGHTED)
DEFINE_ADD_ROWS(i16, int16_t, double, REAL_WEIGHTED)
DEFINE_ADD_ROWS(f32, float, double, REAL_WEIGHTED)
DEFINE_ADD_ROWS(f64, double, double, REAL_WEIGHTED)

void resize_add_rows(void *sums, const void *rows, int64_t pitch, const void *weights, int count,
                     size_t length, struct row_format format)
{
#define ADD_ROWS(id, name, type)                                                                             \
    if (format.dtype == id)                                                                                  \
        add_rows_##name(sums, rows, pitch, weights, count, length, format.alpha_period);
    FOR_EACH_IMAGE_DTYPE(ADD_ROWS)
}

/* A vector holds four taps of a grey row, or else a pixel and whatever follows it. */
#define DEFINE_RESAMPLE(name, sum_type)                                                                      \
    VECTORISED static void resample_##name(void *sums, const void *inputs, int origin,                       \
                                           const struct resize_pass *pass, const struct taps *taps,          \
                                           const void *weights)                                              \
    {                                                                                                        \
        typedef sum_type vector                                                                              \
            __attribute__((vector_size(LANES * sizeof(sum_type)), aligned(4), may_alias));                   \
        const ptrdiff_t channels = pass->channels, most_taps = pass->axis.most_taps;                         \
        const sum_type *weight = weights;                                                                    \
        sum_type *to = sums;                                                                                 \
        for (int left = pass->axis.outputs; left > 0; left--, taps++, weight += most_taps, to += channels) { \
            const sum_type *from = (const sum_type *)inputs + (taps->first - origin) * channels;             \
            ptrdiff_t k = 0, count = taps->count;                                                            \
            vector even = {0}, odd = {0};                                                                    \
            if (channels == 1) {                                                                             \
                for (; k + LANES <= count; k += LANES)                                                       \
                    even += *(const vector *)(from + k) * *(const vector *)(weight + k);                     \
                sum_type sum = (even[0] + even[1]) + (even[2] + even[3]);                                    \
                for (; k < count; k++)                                                                       \
                    sum += from[k] * weight[k];                                                              \
                *to = sum;                                                                                   \
                continue;                                                                                    \
            }                                                                                                \
            for (; k + 1 < count; k += 2, from += 2 * channels) {                                            \
                even += *(const vector *)from * weight[k];                                                   \
                odd += *(const vector *)(from + channels) * weight[k + 1];                                   \
            }                                                                                                \
            if (k < count)                                                                                   \
                even += *(const vector *)from * weight[k];                                                   \
            *(vector *)to = even + odd;                                                                      \
        }                                                                                                    \
    }

DEFINE_RESAMPLE(fixed, uint32_t)
DEFINE_RESAMPLE(real, double)

VECTORISED static void store_fixed(void *row, void *sums, size_t length, struct row_format format)
{
    uint8_t *restrict to = row;
    const uint32_t *from = sums;
    for (size_t i = 0; i < length; i++)
        to[i] = (uint8_t)clamped((int32_t)(from[i] + HALF_WEIGHT) >> WEIGHT_BITS, 0, UINT8_MAX);
    for (size_t i = 0, period = format.alpha_period; period && i < length; i += period)
        for (size_t c = 0; c < period - 1; c++)
            to[i + c] = (uint8_t)u8_unweighted(to[i + c], to[i + period - 1]);
}

INLINED int32_t rounded(double value, double least, double most)
{
    value = value > least ? value : least;
    return (int32_t)nearbyint(value < most ? value : most);
}

VECTORISED static void store_real(void *row, void *sums, size_t length, struct row_format format)
{
    double *restrict from = sums;
    for (size_t i = 0, period = format.alpha_period; period && i < length; i += period)
        for (size_t c = 0; c < period - 1; c++)
            from[i + c] = from[i + period - 1] <= 0 ? 0 : from[i + c] / from[i + period - 1];

    if (format.dtype == DTYPE_U16)
        for (size_t i = 0; i < length; i++)
            ((uint16_t *)row)[i] = (uint16_t)rounded(from[i], 0, UINT16_MAX);
    else if (format.dtype == DTYPE_I16)
        for (size_t i = 0; i < length; i++)
            ((int16_t *)row)[i] = (int16_t)rounded(from[i], INT16_MIN, INT16_MAX);
    else if (format.dtype == DTYPE_F32)
        for (size_t i = 0; i < length; i++)
            ((float *)row)[i] = (float)from[i];
    else
        memcpy(row, from, length * sizeof *from);
}

const struct row_loops fixed_row_loops = {sizeof(uint32_t), resample_fixed, store_fixed,
                                          &(const uint32_t){1}};
const struct row_loops real_row_loops = {sizeof(double), resample_real, store_real, &(const double){1}};
