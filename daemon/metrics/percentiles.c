#include "daemon/metrics/percentiles.h"

#include "protocol/clock.h"

void percentiles_merge(struct percentiles *percentiles, const struct percentiles *part)
{
    percentiles->count += part->count;
    for (int bin = 0; bin < PERCENTILE_BINS; bin++)
        percentiles->bins[bin] += part->bins[bin];
}

double percentiles_us(const struct percentiles *percentiles, unsigned percent)
{
    uint64_t rank = (percentiles->count * percent + 99) / 100;
    uint64_t bin = 0;
    for (uint64_t seen = percentiles->bins[0]; seen < rank; seen += percentiles->bins[bin])
        bin++;

    uint64_t doubling = bin >> PERCENTILE_STEP_BITS;
    uint64_t shift = doubling > 0 ? doubling - 1 : 0;
    uint64_t first_tick = (bin - (shift << PERCENTILE_STEP_BITS)) << shift;
    uint64_t middle_tick = first_tick + (UINT64_C(1) << shift) / 2;
    return (double)(middle_tick * PERCENTILE_TICK_NS) / NS_PER_US;
}
