/* Every function but the median is folded along one axis at a time. A run of neighbouring windows shares a
 * core, to which each adds its own ends. A long core is read from a pyramid, in which a node is the state of
 * FAN of the level below. For the host and the device. */
#pragma once

#include "kernels/window/state.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { FAN_BITS = 3, FAN = 1 << FAN_BITS, CUDA_MAX_RUN = 8, CPU_MAX_RUN = 32 };
/* A kernel's arrays stay in registers only if its loops have constant bounds. */
#ifdef __CUDACC__
#define MAX_RUN CUDA_MAX_RUN
#define RUN_BOUND(count) CUDA_MAX_RUN
#else
#define MAX_RUN CPU_MAX_RUN
#define RUN_BOUND(count) (count)
#endif

/* The array is [outer, axis.size, axis.stride]. So is each level of the pyramid, with a shorter middle. */
struct fold_pass {
    struct window_rule rule;
    enum state_kind kind;
    enum border border;
    struct box_axis axis;
    int64_t outer;
    int run, levels;
    bool reads_states, writes_states;
    double zeros; /* how many values lie at one place in a border of zeros */
    const void *input;
    void *output, *pyramid;
};

struct fold_line {
    int64_t outer, inner;
};

/* Does `tasks` of a pass: for level 0 its runs, and else that level's nodes. */
typedef void fold_fn(const struct fold_pass *pass, int level, struct part tasks, void *context);

uint64_t fold_scratch_bytes(const struct window_plan *plan, enum backend backend);
/* Of one element, as step.cost counts. */
double fold_cost(const struct window_plan *plan);
/* Calls `run` for the slice's part of each pass. A task is `task_size` runs or nodes. */
void fold_each_pass(const struct window_plan *plan, const struct step_memory *memory, enum backend backend,
                    unsigned task_size, fold_fn *run, void *context);

/* A line's runs for level 0, and else its nodes. */
static inline int64_t fold_pieces(const struct fold_pass *pass, int level)
{
    return level ? pass->axis.size >> FAN_BITS * level : (pass->axis.size + pass->run - 1) / pass->run;
}

PORTABLE int64_t fold_index(const struct fold_pass *pass, struct fold_line line, int64_t size, int64_t at)
{
    return (line.outer * size + at) * pass->axis.stride + line.inner;
}

PORTABLE struct state fold_input(const struct fold_pass *pass, int64_t index)
{
    if (pass->reads_states)
        return state_load(pass->kind, pass->input, index);
    return state_of_element(pass->kind, &pass->rule, element_load(pass->input, index, pass->rule.from));
}

/* What one place in a blank border holds. */
PORTABLE struct state fold_blank(const struct fold_pass *pass)
{
    struct state zero = state_of_element(pass->kind, &pass->rule, 0);
    zero.count = pass->zeros;
    return pass->border == BORDER_ZERO ? zero : state_empty(pass->kind);
}

/* Up to MAX_RUN neighbouring places. All are read before any is used, so that their latencies overlap. */
struct fold_places {
    int64_t indices[MAX_RUN]; /* -1 where the border is blank */
    uint64_t bits[MAX_RUN];
};

PORTABLE void fold_gather(const struct fold_pass *pass, struct fold_line line, int64_t first, int count,
                          struct fold_places *places)
{
    int64_t start = fold_index(pass, line, pass->axis.size, 0);
    UNROLLED
    for (int j = 0; j < RUN_BOUND(count); j++)
        places->indices[j] = j < count ? start + (first + j) * pass->axis.stride : -1;
    if (first < 0 || first + count > pass->axis.size) {
        UNROLLED
        for (int j = 0; j < RUN_BOUND(count); j++) {
            int64_t source = j < count ? box_border_source(pass->border, first + j, pass->axis.size) : -1;
            places->indices[j] = source < 0 ? -1 : start + source * pass->axis.stride;
        }
    }
    UNROLLED
    for (int j = 0; j < RUN_BOUND(count); j++)
        places->bits[j] = pass->reads_states || places->indices[j] < 0
                              ? 0
                              : element_load(pass->input, places->indices[j], pass->rule.from);
}

PORTABLE struct state fold_place(const struct fold_pass *pass, const struct fold_places *places, int j)
{
    if (places->indices[j] < 0)
        return fold_blank(pass);
    return pass->reads_states ? state_load(pass->kind, pass->input, places->indices[j])
                              : state_of_element(pass->kind, &pass->rule, places->bits[j]);
}

/* Makes one node from the level below. */
PORTABLE void fold_node(const struct fold_pass *pass, int level, struct fold_line line, int64_t node)
{
    int64_t size = pass->axis.size, start = 0, start_below = 0;
    for (int below = 1; below < level; below++) {
        size >>= FAN_BITS;
        start_below = start;
        start += pass->outer * size * pass->axis.stride;
    }
    int64_t first = start_below + fold_index(pass, line, size, node * FAN);
    struct state total = state_empty(pass->kind);
    if (level == 1) {
        UNROLLED
        for (int j = 0; j < FAN; j++)
            total = state_merge(pass->kind, total, fold_input(pass, first + j * pass->axis.stride));
    } else {
        UNROLLED
        for (int j = 0; j < FAN; j++)
            total = state_merge(pass->kind, total,
                                state_load(pass->kind, pass->pyramid, first + j * pass->axis.stride));
    }
    state_store(pass->kind, pass->pyramid, start + fold_index(pass, line, size >> FAN_BITS, node), total);
}

/* The places from `low` up to `high`, which are within the line. Each level gives those at both ends that
 * make no whole node of the next. */
PORTABLE struct state fold_range(const struct fold_pass *pass, struct fold_line line, int64_t low,
                                 int64_t high)
{
    struct state total = state_empty(pass->kind);
    int64_t size = pass->axis.size, start = 0, stride = pass->axis.stride;
    ROLLED
    for (int level = 0; low < high; level++) {
        int64_t next_low = (low + FAN - 1) >> FAN_BITS, next_high = high >> FAN_BITS;
        bool is_top = level == pass->levels || next_low >= next_high;
        int64_t skipped = is_top ? 0 : (next_high - next_low) * FAN;
        int count = (int)(high - low - skipped), leading = (int)(next_low * FAN - low);
        int64_t index = start + fold_index(pass, line, size, low), jump = skipped * stride;
        if (level == 0) {
            ROLLED
            for (int j = 0; j < count; j++, index += stride)
                total = state_merge(pass->kind, total, fold_input(pass, j < leading ? index : index + jump));
        } else {
            struct state nodes = state_empty(pass->kind);
            UNROLLED_BY_4
            for (int j = 0; j < count; j++, index += stride)
                nodes =
                    state_merge(pass->kind, nodes,
                                state_load(pass->kind, pass->pyramid, j < leading ? index : index + jump));
            total = state_merge(pass->kind, nodes, total);
            start += pass->outer * size * stride;
        }
        size >>= FAN_BITS;
        low = next_low;
        high = is_top ? low : next_high;
    }
    return total;
}

/* A part of a span that stands for one range of the line, `times` over. The range is empty if it is blank. */
struct fold_stretch {
    int64_t low, high, times, length;
};

/* How far a border that repeats the line goes in one direction; 0 for the other borders. */
PORTABLE int64_t fold_lap(const struct fold_pass *pass)
{
    return pass->border == BORDER_REFLECT101                               ? pass->axis.size - 1
           : pass->border == BORDER_REFLECT || pass->border == BORDER_WRAP ? pass->axis.size
                                                                           : 0;
}

PORTABLE struct fold_stretch fold_first_stretch(const struct fold_pass *pass, int64_t low, int64_t high)
{
    int64_t size = pass->axis.size, lap = fold_lap(pass);
    struct fold_stretch stretch = {low, min_i64(high, size), 1, min_i64(high, size) - low};
    if (low >= 0 && low < size)
        return stretch;
    if (lap == 0) {
        stretch.times = stretch.length = (low < 0 ? min_i64(high, 0) : high) - low;
        stretch.low = low < 0 ? 0 : size - 1;
        stretch.high = stretch.low + !border_is_blank(pass->border);
        return stretch;
    }
    int64_t phase = modulo_i64(low, 2 * lap), into = phase < lap ? phase : phase - lap;
    stretch.length = min_i64(high - low, lap - into);
    stretch.low = phase < lap || pass->border == BORDER_WRAP ? into : size - into - stretch.length;
    stretch.high = stretch.low + stretch.length;
    return stretch;
}

/* The places from `low` up to `high`, however far outside the line. Whole periods of the border are folded
 * once, after the rest. */
PORTABLE struct state fold_span(const struct fold_pass *pass, struct fold_line line, int64_t low,
                                int64_t high)
{
    int64_t period = 2 * fold_lap(pass), times = 1;
    int64_t periods = period > 0 && high - low > period ? (int)(high - low - 1) / (int)period : 0;
    struct state total = state_empty(pass->kind);
    ROLLED
    for (high -= periods * period; low < high;) {
        struct fold_stretch stretch = fold_first_stretch(pass, low, high);
        struct state part =
            stretch.low < stretch.high ? fold_range(pass, line, stretch.low, stretch.high) : fold_blank(pass);
        part = state_repeat(pass->kind, part, (uint64_t)(times * stretch.times));
        bool is_most = part.count > total.count;
        total = state_merge(pass->kind, is_most ? part : total, is_most ? total : part);
        low += stretch.length;
        if (low == high && periods > 0) {
            high += period;
            times = periods;
            periods = 0;
        }
    }
    return total;
}

/* The windows of the `count` places from `first`, which are at most pass->run. It stores states itself, and
 * leaves elements in `results`. */
PORTABLE void fold_run(const struct fold_pass *pass, struct fold_line line, int64_t first, int count,
                       uint64_t results[MAX_RUN])
{
    int64_t start = first - pass->axis.before, end = start + pass->axis.length;
    struct fold_places places;
    struct state lefts[MAX_RUN], left = fold_span(pass, line, start + count - 1, end);
    fold_gather(pass, line, start, count - 1, &places);
    UNROLLED
    for (int j = RUN_BOUND(count) - 1; j >= 0; j--) {
        if (j < count - 1)
            left = state_merge(pass->kind, left, fold_place(pass, &places, j));
        lefts[j] = left;
    }

    struct state right = state_empty(pass->kind);
    fold_gather(pass, line, end, count - 1, &places);
    UNROLLED
    for (int j = 0; j < RUN_BOUND(count); j++) {
        if (j >= count)
            continue;
        if (j > 0)
            right = state_merge(pass->kind, right, fold_place(pass, &places, j - 1));
        struct state whole = state_merge(pass->kind, lefts[j], right);
        if (pass->writes_states)
            state_store(pass->kind, pass->output, fold_index(pass, line, pass->axis.size, first + j), whole);
        else
            results[j] = state_finish(pass->kind, &pass->rule, whole);
    }
}

#ifdef __cplusplus
}
#endif
