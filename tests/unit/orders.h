/* Inputs for the ops whose work depends on the order of the elements, and a walk over an array's lines. */
#pragma once

#include "tests/unit/harness.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum order {
    ORDER_UNIFORM,
    ORDER_WALK,
    ORDER_RISING,
    ORDER_FALLING,
    ORDER_CONSTANT,
    ORDER_PEAK,
    ORDER_VALLEY,
    ORDER_SAWTOOTH,
    ORDER_RAGGED,  /* peaks, with elements out of place */
    ORDER_CLIFF,   /* a slow rise, then a steep fall */
    ORDER_TIES,    /* three values */
    ORDER_SPECIAL, /* the dtype's ends; for floats, zeros of both signs, denormals and NaN too */
    ORDER_COUNT
};

static inline long double dtype_top(enum dtype dtype)
{
    return dtype_is_float(dtype) ? INFINITY : ldexpl(1, 8 * dtype_size(dtype) - dtype_is_signed(dtype)) - 1;
}

static inline long double dtype_bottom(enum dtype dtype)
{
    return dtype_is_signed(dtype) ? -dtype_top(dtype) - 1 : 0;
}

static inline long double special_value(enum dtype dtype)
{
    long double tiny = dtype == DTYPE_F32 ? 0x1p-149 : dtype == DTYPE_F64 ? 0x1p-1074 : 1;
    long double values[] = {dtype_top(dtype), dtype_bottom(dtype), 0, tiny, -0.0, -tiny, NAN, -NAN};
    return values[random_below(dtype_is_float(dtype) ? 8 : 4)];
}

/* From 0 to 1, at `t` from 0 to 1. */
static inline double order_height(enum order order, double t, double previous)
{
    switch (order) {
    case ORDER_WALK:
        return fmin(fmax(previous + ((double)random_below(201) - 100) / 50000, 0), 1);
    case ORDER_RISING:
        return t;
    case ORDER_FALLING:
        return 1 - t;
    case ORDER_PEAK:
        return 1 - fabs(2 * t - 1);
    case ORDER_VALLEY:
        return fabs(2 * t - 1);
    case ORDER_SAWTOOTH:
        return (1 - fmod(t * 7, 1) + t) / 2;
    case ORDER_RAGGED:
        return random_below(3) ? 1 - fabs(2 * fmod(t * 3, 1) - 1) : 1;
    case ORDER_CLIFF:
        return t < 0.96 ? t : (1 - t) * 24;
    case ORDER_TIES:
        return (double)random_below(3) / 2;
    default:
        return 0.5;
    }
}

/* The order runs through the flat array. */
static inline struct array array_in_order(enum order order, enum dtype dtype, int rank, const uint64_t *shape)
{
    struct array x = array_random(dtype, rank, shape);
    uint64_t count = order == ORDER_UNIFORM ? 0 : array_count(&x.type);
    long double low = dtype_is_float(dtype) ? -1 : dtype_bottom(dtype);
    long double range = (dtype_is_float(dtype) ? 1 : dtype_top(dtype)) - low;
    double height = 0.5;
    for (uint64_t i = 0; i < count; i++) {
        height = order_height(order, (double)i / (double)count, height);
        array_set(&x, i, order == ORDER_SPECIAL ? special_value(dtype) : low + height * range);
    }
    return x;
}

static inline bool harness_light(void)
{
    return harness_rounds(10) < 10;
}

/* Whether to run one of many like cases: always, or one time in ten in a light run. */
static inline bool sampled(void)
{
    return !harness_light() || random_below(10) == 0;
}

/* Quick enough for gigabytes. */
static inline void assert_run(const uint8_t *bytes, uint64_t from, uint64_t to, uint8_t value)
{
    assert_int_equal(bytes[from], value);
    assert_true(memcmp(bytes + from, bytes + from + 1, to - from - 1) == 0);
}

enum { FLAT = ARRAY_MAX_RANK }; /* in place of an axis */

/* The lines along an axis. Element k of line n is at line_start(n) + k * stride. */
struct line_walk {
    uint64_t count, length, stride;
    char parameter[24]; /* for a step's text */
};

static inline struct line_walk lines_along(const struct array *x, int axis)
{
    struct line_walk lines = {.count = 1, .length = array_count(&x->type), .stride = 1};
    if (axis == FLAT)
        return lines;
    snprintf(lines.parameter, sizeof lines.parameter, "axis=%d", axis);
    axis += axis < 0 ? x->type.rank : 0;
    for (int i = 0; i < x->type.rank; i++) {
        lines.count *= i != axis ? x->type.shape[i] : 1;
        lines.stride *= i > axis ? x->type.shape[i] : 1;
    }
    lines.length = x->type.shape[axis];
    return lines;
}

static inline uint64_t line_start(const struct line_walk *lines, uint64_t line)
{
    return line / lines->stride * lines->length * lines->stride + line % lines->stride;
}

/* As [outer, length, inner]: short and long lines, few and many, on both sides of each kernel's limits. */
static const uint64_t LINE_SHAPES[][3] = {
    {9000, 1, 1},  {5000, 2, 1},  {3001, 3, 1},  {700, 17, 1},  {600, 32, 1}, {300, 33, 1}, {41, 511, 1},
    {9, 4096, 1},  {5, 4097, 1},  {3, 8192, 1},  {2, 40001, 1}, {3, 1, 700},  {1, 2, 9000}, {900, 3, 3},
    {7, 32, 65},   {7, 33, 65},   {130, 40, 2},  {1, 70001, 2}, {2, 9000, 3}, {3, 700, 31}, {2, 128, 64},
    {1, 1500, 64}, {2, 200, 129}, {1, 40, 1100}, {1, 4200, 17},
};
enum { LINE_SHAPE_COUNT = sizeof LINE_SHAPES / sizeof LINE_SHAPES[0] };
