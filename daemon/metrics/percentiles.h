/* Percentiles of durations in fixed memory. Each is within 1% or 0.1 µs of the true one, up to an hour. */
#pragma once

#include <stdint.h>

enum {
    PERCENTILE_TICK_NS = 100,
    PERCENTILE_STEP_BITS = 6, /* each doubling has 2^this bins */
    PERCENTILE_BINS = 31 << PERCENTILE_STEP_BITS,
};

/* Starts zeroed. */
struct percentiles {
    uint64_t count;
    uint64_t bins[PERCENTILE_BINS];
};

static inline void percentiles_add(struct percentiles *percentiles, uint64_t ns)
{
    uint64_t ticks = ns / PERCENTILE_TICK_NS;
    int shift = 63 - PERCENTILE_STEP_BITS - __builtin_clzll(ticks | 1U << PERCENTILE_STEP_BITS);
    uint64_t bin = ((uint64_t)shift << PERCENTILE_STEP_BITS) + (ticks >> shift);
    percentiles->bins[bin < PERCENTILE_BINS ? bin : PERCENTILE_BINS - 1]++;
    percentiles->count++;
}

void percentiles_merge(struct percentiles *percentiles, const struct percentiles *part);

/* The least duration that `percent` of those added do not exceed; 0 if there are none. */
double percentiles_us(const struct percentiles *percentiles, unsigned percent);
