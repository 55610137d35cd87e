#include "tests/unit/orders.h"

#include <inttypes.h>
#include <string.h>

enum fn { SUM, MIN, MAX, FN_COUNT };
static const char *const FN_NAMES[] = {"sum", "min", "max"};

/* The reference: one line's running results, an element at a time. */
struct running {
    long double value, magnitude;
    uint64_t wrapped;
};

static struct running running_add(struct running running, enum fn fn, enum dtype dtype, long double x)
{
    if (fn == SUM && !dtype_is_float(dtype)) {
        running.wrapped += x < 0 ? (uint64_t)(int64_t)x : (uint64_t)x;
        running.value = dtype == DTYPE_U64 ? (long double)running.wrapped : (int64_t)running.wrapped;
    } else if (isnan(x) || isnan(running.value)) {
        running.value = NAN;
    } else if (fn == SUM) {
        running.value += x;
        running.magnitude += fabsl(x);
    } else if (x == running.value ? (signbit(x) != 0) == (fn == MIN) : (x < running.value) == (fn == MIN)) {
        running.value = x;
    }
    return running;
}

static bool agrees(const struct array *result, uint64_t index, enum fn fn, struct running wanted)
{
    enum dtype dtype = result->type.dtype;
    if (fn == SUM && dtype_is_float(dtype)) {
        long double got = array_get(result, index);
        long double rounding = dtype == DTYPE_F32 ? fabsl(wanted.value) * 0x1p-24 : 0;
        if (!isfinite(wanted.value))
            return isnan(wanted.value) ? isnan(got) : got == wanted.value;
        return fabsl(got - wanted.value) <= rounding + wanted.magnitude * 1e-11;
    }
    uint64_t bits = 0;
    array_set(&(struct array){result->type, &bits}, 0, wanted.value);
    return memcmp(&bits, (char *)result->data + index * dtype_size(dtype), dtype_size(dtype)) == 0;
}

static void check(const struct array *x, enum fn fn, bool exclusive, int axis)
{
    enum dtype dtype = x->type.dtype;
    struct line_walk lines = lines_along(x, axis);
    struct array result = run_step(x, "scan fn=%s exclusive=%s %s", FN_NAMES[fn],
                                   exclusive ? "true" : "false", lines.parameter);
    bool widens = fn == SUM && !dtype_is_float(dtype) && dtype != DTYPE_U64;
    assert_int_equal(result.type.dtype, widens ? DTYPE_I64 : dtype);
    struct array_type flat = {dtype, 1, {lines.length}};
    assert_true(array_same_shape(&result.type, axis == FLAT ? &flat : &x->type));

    long double initial = fn == SUM ? 0 : fn == MIN ? dtype_top(dtype) : dtype_bottom(dtype);
    for (uint64_t line = 0; line < lines.count; line++) {
        struct running after = {.value = initial};
        for (uint64_t k = 0, index = line_start(&lines, line); k < lines.length; k++, index += lines.stride) {
            struct running before = after;
            after = running_add(before, fn, dtype, array_get(x, index));
            struct running wanted = exclusive ? before : after;
            char shape[SHAPE_TEXT_SIZE];
            if (!agrees(&result, index, fn, wanted))
                fail_msg("%s%s of %s %s %s: element %" PRIu64 " is %.20Lg, not %.20Lg",
                         exclusive ? "exclusive " : "", FN_NAMES[fn], dtype_names[dtype],
                         shape_format(shape, &x->type), lines.parameter, index, array_get(&result, index),
                         wanted.value);
        }
    }
    array_free(&result);
}

static void check_some(enum dtype dtype, enum fn fn, int axis, int rank, const uint64_t *shape)
{
    /* In most other orders a running extreme soon stops changing. */
    enum order order = fn == SUM         ? ORDER_UNIFORM
                       : random_below(2) ? ORDER_WALK
                       : fn == MIN       ? ORDER_FALLING
                                         : ORDER_RISING;
    struct array x = array_in_order(order, dtype, rank, shape);
    check(&x, fn, random_below(2), axis);
    array_free(&x);
}

static void assert_scan(struct array x, const char *parameters, const double *wanted)
{
    struct array result = run_step(&x, "scan %s", parameters);
    for (uint64_t i = 0; i < array_count(&x.type); i++)
        assert_true(isnan(wanted[i]) ? isnan(array_get(&result, i)) : array_get(&result, i) == wanted[i]);
    array_free(&result);
    array_free(&x);
}

static void known_answers(void **state)
{
    (void)state;
    const int8_t small[] = {5, 2, 2, 7, -1, 4};
    assert_scan(array_of(DTYPE_I8, SHAPE(6), small), "", (double[]){5, 7, 9, 16, 15, 19});
    assert_scan(array_of(DTYPE_I8, SHAPE(6), small), "fn=min exclusive=true",
                (double[]){127, 5, 2, 2, 2, -1});
    assert_scan(array_of(DTYPE_I8, SHAPE(2, 3), small), "fn=max axis=0", (double[]){5, 2, 2, 7, 2, 4});
    assert_scan(array_of(DTYPE_I8, SHAPE(2, 3), small), "axis=-1", (double[]){5, 7, 9, 7, 6, 10});
    const int32_t large[] = {2000000000, 2000000000, 2000000000, 2000000000, 2000000000};
    assert_scan(array_of(DTYPE_I32, SHAPE(5), large), "", (double[]){2e9, 4e9, 6e9, 8e9, 1e10});
}

static void nan_wins_from_where_it_stands(void **state)
{
    (void)state;
    const float cycle[] = {2, NAN, -5, 2, NAN};
    const double wanted[FN_COUNT][3][3] = {
        [SUM] = {{2, NAN, NAN}, {NAN, NAN, NAN}, {-5, -3, NAN}},
        [MIN] = {{2, NAN, NAN}, {NAN, NAN, NAN}, {-5, -5, NAN}},
        [MAX] = {{2, NAN, NAN}, {NAN, NAN, NAN}, {-5, 2, NAN}},
    };
    const char *const parameters[] = {"fn=sum", "fn=min", "fn=max"};
    for (enum fn fn = 0; fn < FN_COUNT; fn++) {
        for (int turn = 0; turn < 3; turn++)
            assert_scan(array_of(DTYPE_F32, SHAPE(3), cycle + turn), parameters[fn], wanted[fn][turn]);
        for (enum dtype dtype = DTYPE_F32; dtype <= DTYPE_F64; dtype++) {
            struct array x = array_random(dtype, SHAPE(9001, 3));
            array_set(&x, 9000, -nanl("0x5555500000000000"));
            check(&x, fn, false, FLAT);
            check(&x, fn, true, 0);
            array_free(&x);
        }
    }
}

static void negative_zero_is_the_smaller(void **state)
{
    (void)state;
    for (enum dtype dtype = DTYPE_F32; dtype <= DTYPE_F64; dtype++) {
        for (enum fn fn = MIN; fn <= MAX; fn++) {
            struct array x = array_new(dtype, SHAPE(20000));
            for (uint64_t i = 0; i < 20000; i++)
                array_set(&x, i, (i == 9000) == (fn == MIN) ? -0.0 : 0.0);
            check(&x, fn, false, FLAT);
            array_free(&x);
        }
    }
}

static void f32_sums_in_f64(void **state)
{
    (void)state;
    if (harness_light())
        skip();
    const uint64_t count = 1 << 25;
    struct array x = array_new(DTYPE_F32, SHAPE(count));
    for (uint64_t i = 0; i < count; i++)
        ((float *)x.data)[i] = 1;
    struct array sums = run_step(&x, "scan");
    uint64_t right = 0;
    for (uint64_t i = 0; i < count; i++)
        right += ((float *)sums.data)[i] == (float)(i + 1);
    assert_int_equal(right, count);
    assert_true(array_get(&sums, count - 1) == 33554432);
    array_free(&sums);
    array_free(&x);
}

static void lengths_around_every_power_of_two(void **state)
{
    (void)state;
    for (uint64_t power = 2; power <= 1 << 16; power *= 2)
        for (uint64_t length = power - 1; length <= power + 1; length++)
            for (int round = 0; round < harness_rounds(C_DTYPE_COUNT); round++)
                check_some((round + length) % C_DTYPE_COUNT, random_below(FN_COUNT), FLAT, SHAPE(length));
}

static void every_dtype_in_every_order(void **state)
{
    (void)state;
    for (enum dtype dtype = 0; dtype < C_DTYPE_COUNT; dtype++) {
        for (enum order order = 0; order < ORDER_COUNT; order++) {
            struct array x = array_in_order(order, dtype, SHAPE(order == ORDER_SPECIAL ? 900 : 1700, 5));
            for (enum fn fn = 0; fn < FN_COUNT; fn++)
                if (sampled())
                    check(&x, fn, random_below(2), order == ORDER_SPECIAL ? 1 : FLAT);
            array_free(&x);
        }
    }
}

static void many_tiles(void **state)
{
    (void)state;
    uint64_t scale = harness_huge() ? 4 : 1;
    for (enum dtype dtype = 0; dtype < C_DTYPE_COUNT; dtype += harness_light() ? 3 : 1) {
        check_some(dtype, SUM, dtype % 2 ? FLAT : 0, SHAPE(70001 * scale, 3));
        check_some(dtype, MIN + random_below(2), dtype % 2 ? 0 : FLAT, SHAPE(70001 * scale, 3));
    }
}

static void lines_of_every_shape(void **state)
{
    (void)state;
    for (int i = 0; i < LINE_SHAPE_COUNT; i++) {
        for (int round = 0; round < harness_rounds(C_DTYPE_COUNT); round++) {
            enum dtype dtype = (i + round) % C_DTYPE_COUNT;
            check_some(dtype, SUM, 1, 3, LINE_SHAPES[i]);
            check_some(dtype, MIN + random_below(2), -2, 3, LINE_SHAPES[i]);
        }
    }
}

static void empty_and_rank_0(void **state)
{
    (void)state;
    for (enum fn fn = 0; fn < FN_COUNT; fn++) {
        check_some(DTYPE_I16, fn, FLAT, 0, NULL);
        check_some(DTYPE_F32, fn, FLAT, SHAPE(0));
        for (int axis = 0; axis < 3; axis++)
            check_some(DTYPE_U8, fn, axis, SHAPE(3, 0, 2));
    }
}

static void refusals(void **state)
{
    (void)state;
    struct array x = {.type = {DTYPE_F32, 2, {3, 4}}};
    assert_refused(&x, 1, "scan axis=2", "takes -2 to 1");
    assert_refused(&x, 1, "scan fn=mean", "sum, min");
}

static void scratch_is_bounded(void **state)
{
    (void)state;
    for (enum dtype dtype = 0; dtype < C_DTYPE_COUNT; dtype++) {
        struct array_type type = {dtype, 1, {UINT64_C(1) << 34}};
        assert_true(planned(type, "scan").scratch_bytes <= array_bytes(&type) / 4);
    }
}

static void more_than_2_to_the_31_elements(void **state)
{
    (void)state;
    if (!harness_huge())
        skip();
    const uint64_t count = (UINT64_C(1) << 31) + 9000, first = 5, second = count - 5000;
    struct array x = array_new(DTYPE_U8, SHAPE(count));
    array_set(&x, first, 1);
    array_set(&x, second, 2);
    struct array result = run_step(&x, "scan fn=max");
    assert_run(result.data, 0, first, 0);
    assert_run(result.data, first, second, 1);
    assert_run(result.data, second, count, 2);
    array_free(&result);
    array_free(&x);
}

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_answers),
        cmocka_unit_test(nan_wins_from_where_it_stands),
        cmocka_unit_test(negative_zero_is_the_smaller),
        cmocka_unit_test(f32_sums_in_f64),
        cmocka_unit_test(lengths_around_every_power_of_two),
        cmocka_unit_test(every_dtype_in_every_order),
        cmocka_unit_test(many_tiles),
        cmocka_unit_test(lines_of_every_shape),
        cmocka_unit_test(empty_and_rank_0),
        cmocka_unit_test(refusals),
        cmocka_unit_test(scratch_is_bounded),
        cmocka_unit_test(more_than_2_to_the_31_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
