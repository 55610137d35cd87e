/* A long step runs in slices, between which its job can be overtaken or stopped. Its launcher is called for
 * each slice, in order, with the same memory, and does only that slice's part of the work. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct slice {
    uint32_t index, count;
    uint32_t unit; /* parts are multiples of this many blocks or tasks, which keep the device busy */
};

#define WHOLE_STEP                                                                                           \
    {                                                                                                        \
        0, 1, 1                                                                                              \
    }

struct part {
    uint64_t first, count; /* the count may be 0 */
};

static inline bool slice_is_last(struct slice slice)
{
    return slice.index + 1 == slice.count;
}

/* The work is `phases` phases, one after another, that take about as long as each other. This one has `total`
 * pieces, such as the rows of a grid, each of `blocks_each` blocks or tasks. Gives those of the slice. */
static inline struct part slice_part(struct slice slice, unsigned phase, unsigned phases, uint64_t total,
                                     uint64_t blocks_each)
{
    uint64_t unit = slice.unit > blocks_each ? slice.unit / blocks_each : 1, ends[2];
    for (unsigned end = 0; end < 2; end++) {
        int64_t done = (int64_t)(slice.index + end) * phases - (int64_t)phase * slice.count;
        uint64_t pieces = total / slice.count * done + total % slice.count * done / slice.count;
        ends[end] = done <= 0 ? 0 : done >= slice.count ? total : pieces - pieces % unit;
    }
    struct part part = {ends[0], ends[1] - ends[0]};
    return part;
}

/* For what is done once, after a phase and before the next. */
static inline bool slice_ends_phase(struct slice slice, unsigned phase, unsigned phases)
{
    return slice_part(slice, phase, phases, 1, 1).count == 1;
}
