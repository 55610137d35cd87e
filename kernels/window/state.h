/* What is known of some of a window's values. Two states merge, and nothing is ever taken out of one, so a
 * value affects only the windows that hold it. For the host and the device. */
#pragma once

#include "kernels/window/window.h"

enum state_kind { STATE_LEAST, STATE_INTEGER_SUM, STATE_SUM, STATE_SPREAD };

struct state {
    double count;
    uint64_t bits; /* the least key, inverted for a maximum; or the sum of integers */
    /* A spread has the sums of the values' distances from the pivot, and of their squares. The pivot lies
     * among the values, so little cancels, and nothing is left of equal ones. */
    double sum, squares, pivot;
};

/* In memory, a state is one of these, or two for a spread. */
struct __attribute__((aligned(16))) state_pair {
    double first;
    uint64_t second;
};

PORTABLE struct state state_empty(enum state_kind kind)
{
    struct state state = {0, kind == STATE_LEAST ? UINT64_MAX : 0, 0, 0, 0};
    return state;
}

PORTABLE uint64_t state_inversion(const struct window_rule *rule)
{
    return rule->fn == WINDOW_MAX ? element_mask(rule->from) : 0;
}

PORTABLE struct state state_of_element(enum state_kind kind, const struct window_rule *rule, uint64_t bits)
{
    enum dtype from = rule->from;
    struct state state = state_empty(kind);
    bool is_nan = element_is_nan(bits, from);
    if (is_nan && rule->skip_nan)
        return state;
    state.count = 1;
    if (kind == STATE_LEAST) {
        state.bits = is_nan ? 0 : element_key(bits, from) ^ state_inversion(rule);
    } else if (kind == STATE_INTEGER_SUM) {
        state.bits = element_integer(bits, from);
    } else if (kind == STATE_SUM) {
        state.sum = element_real(bits, from);
    } else {
        state.pivot = element_real(bits, from);
        if (from == DTYPE_U64 || from == DTYPE_I64) /* what rounding lost, which is in the low 11 bits */
            state.sum = (int)(bits % 2048) - (state.pivot - element_real(bits - bits % 2048, from));
        state.squares = state.sum * state.sum + 0 * state.pivot; /* NaN for an infinity */
    }
    return state;
}

/* Keeps the pivot of `most`, which should not have far fewer values than `rest`. */
PORTABLE struct state state_merge(enum state_kind kind, struct state most, struct state rest)
{
    if (kind == STATE_LEAST) {
        most.bits = min_u64(most.bits, rest.bits);
    } else if (kind == STATE_INTEGER_SUM) {
        most.bits += rest.bits;
    } else if (kind == STATE_SUM) {
        most.sum += rest.sum;
    } else {
        most.pivot = most.count > 0 ? most.pivot : rest.pivot;
        double shift = rest.pivot - most.pivot, moved = rest.sum + rest.count * shift;
        most.squares += rest.squares + shift * (rest.sum + moved);
        most.sum += moved;
    }
    most.count += rest.count;
    return most;
}

/* The same values, `times` times over, which is at least once. */
PORTABLE struct state state_repeat(enum state_kind kind, struct state state, uint64_t times)
{
    state.count *= (double)times;
    state.bits *= kind == STATE_LEAST ? 1 : times;
    state.sum *= (double)times;
    state.squares *= (double)times;
    return state;
}

PORTABLE struct state state_load(enum state_kind kind, const void *states, int64_t index)
{
    const struct state_pair *pairs =
        (const struct state_pair *)states + (kind == STATE_SPREAD ? 2 : 1) * index;
    struct state_pair pair = pairs[0];
    struct state state = {pair.first, pair.second, f64_of_bits(pair.second), 0, 0};
    if (kind == STATE_SPREAD) {
        pair = pairs[1];
        state.squares = pair.first;
        state.pivot = f64_of_bits(pair.second);
    }
    return state;
}

/* A spread's pivot first moves to its mean, so that an outlier is never the pivot of many values. */
PORTABLE void state_store(enum state_kind kind, void *states, int64_t index, struct state state)
{
    struct state_pair *pairs = (struct state_pair *)states + (kind == STATE_SPREAD ? 2 : 1) * index;
    if (kind == STATE_SPREAD) {
        struct state centre = {1, 0, 0, 0, state.count > 0 ? state.pivot + state.sum / state.count : 0};
        centre = state_merge(kind, centre, state);
        centre.count = state.count;
        state = centre;
        struct state_pair spread = {state.squares, bits_of_f64(state.pivot)};
        pairs[1] = spread;
    }
    struct state_pair pair = {state.count, kind >= STATE_SUM ? bits_of_f64(state.sum) : state.bits};
    pairs[0] = pair;
}

/* The result's element for a whole window. */
PORTABLE uint64_t state_finish(enum state_kind kind, const struct window_rule *rule, struct state state)
{
    bool is_short = state.count < rule->min_count;
    double value = state.sum;
    if (kind == STATE_LEAST && !is_short) {
        uint64_t key = state.bits ^ state_inversion(rule), bits = element_of_key(key, rule->from);
        if (rule->from == rule->to && !element_is_nan(bits, rule->from))
            return bits;
        if (rule->from < DTYPE_F32)
            return element_of_integer(element_integer(bits, rule->from), rule->from, rule->to);
        value = element_real(bits, rule->from);
    } else if (kind == STATE_INTEGER_SUM && !is_short) {
        return element_of_integer(state.bits, rule->from, rule->to);
    } else if (kind == STATE_SUM && rule->fn == WINDOW_MEAN) {
        value = state.sum / state.count;
    } else if (kind == STATE_SPREAD) {
        is_short |= state.count <= rule->ddof;
        value = (state.squares - state.sum * (state.sum / state.count)) / (state.count - rule->ddof);
        value = value < 0 ? 0 : value;
        value = rule->fn == WINDOW_STD ? sqrt(value) : value;
    }
    return element_of_real(is_short ? NAN : value, rule->to);
}
