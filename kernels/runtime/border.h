/* What a window reads outside its array. For the host and the device. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define BORDER_FUNCTION __host__ __device__ inline
#else
#define BORDER_FUNCTION static inline
#endif

enum border { BORDER_INSIDE, BORDER_REPLICATE, BORDER_REFLECT, BORDER_REFLECT101, BORDER_WRAP, BORDER_ZERO };

/* Whether everything outside adds nothing to a sum. */
BORDER_FUNCTION bool border_is_blank(enum border border)
{
    return border == BORDER_INSIDE || border == BORDER_ZERO;
}

/* The position on an axis of `length` that stands for `at`, or -1 for none. `at` is less than 2^30 outside.
 */
BORDER_FUNCTION int64_t border_source(enum border border, int64_t at, int64_t length)
{
    if (at >= 0 && at < length)
        return at;
    if (border_is_blank(border))
        return -1;
    if (border == BORDER_REPLICATE || length == 1)
        return at < 0 ? 0 : length - 1;

    /* Whole lengths out, and the way into the next: a pattern of period 2 for the mirrors. */
    int skip = border == BORDER_REFLECT101;
    uint32_t beyond = (uint32_t)(at < 0 ? -1 - at : at - length), laps = 0;
    if (beyond >= length - skip) {
        laps = beyond / (uint32_t)(length - skip);
        beyond -= laps * (uint32_t)(length - skip);
    }
    bool from_far_end = border == BORDER_WRAP || laps % 2 == 1;
    return (at < 0) != from_far_end ? beyond + skip : length - 1 - skip - beyond;
}
