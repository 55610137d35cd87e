#include "kernels/window/window.h"
#include "tests/unit/window_reference.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const fn_names[] = {"median", "min", "max", "mean", "sum", "std", "var"};

static int compare_values(const void *a, const void *b)
{
    long double first = *(const long double *)a, second = *(const long double *)b;
    return (first > second) - (first < second);
}

static long double spread_of(const long double *values, int count, const struct window_rule *rule)
{
    long double mean = 0, squares = 0;
    for (int i = 0; i < count; i++)
        mean += values[i] - values[0];
    mean /= count;
    for (int i = 0; i < count; i++)
        squares += (values[i] - values[0] - mean) * (values[i] - values[0] - mean);
    long double variance = count > rule->ddof ? squares / (count - rule->ddof) : NAN;
    return rule->fn == WINDOW_STD ? sqrtl(variance) : variance;
}

/* Also sets what the result's error is relative to. */
static long double expected(long double *values, int all, const struct window_rule *rule, long double *scale)
{
    int count = 0;
    long double sum = 0, least = INFINITY, most = -INFINITY, magnitudes = 0;
    uint64_t wrapped = 0;
    for (int i = 0; i < all; i++) {
        long double value = values[i];
        if (isnan(value) && !rule->skip_nan)
            return NAN;
        if (isnan(value))
            continue;
        values[count++] = value;
        sum += value;
        magnitudes += fabsl(value);
        least = value < least ? value : least;
        most = value > most ? value : most;
        if (rule->fn == WINDOW_SUM && !dtype_is_float(rule->from))
            wrapped += value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    }
    if (count < rule->min_count || (count == 0 && rule->fn != WINDOW_SUM))
        return NAN;
    switch (rule->fn) {
    case WINDOW_MEDIAN:
        qsort(values, (size_t)count, sizeof *values, compare_values);
        sum = values[(count - 1) / 2] + values[count / 2];
        *scale =
            dtype_size(rule->from) == 8 && count % 2 == 0 && dtype_is_float(rule->to) ? fabsl(sum) * 1e-6 : 0;
        if (rule->from == DTYPE_U64 && sum >= 0x1p64) /* the half does not fit beside 64 bits */
            *scale = fmaxl(*scale, count % 2 ? 0 : 1e9);
        return sum / 2;
    case WINDOW_MIN:
        return least;
    case WINDOW_MAX:
        return most;
    case WINDOW_MEAN:
        *scale = magnitudes / count;
        return sum / count;
    case WINDOW_SUM:
        if (!dtype_is_float(rule->from) && !(dtype_size(rule->from) == 8 && dtype_is_float(rule->to)))
            return rule->from == DTYPE_U64 ? (long double)wrapped : (long double)(int64_t)wrapped;
        *scale = magnitudes;
        return sum;
    default:
        return *scale = spread_of(values, count, rule);
    }
}

/* `options` may set the dtype. It frees the case's array. */
static void check(struct window_case *test, struct window_rule rule, const char *options)
{
    char text[512];
    int length = sprintf(
        text, "window fn=%s border=%s skip_nan=%s min_count=%g ddof=%g %s center=", fn_names[rule.fn],
        border_names[test->border], rule.skip_nan ? "true" : "false", rule.min_count, rule.ddof, options);
    for (int place = 0; place < test->axis_count; place++)
        length += sprintf(text + length, "%s%s", place ? "," : "",
                          test->befores[place] == test->lengths[place] / 2 ? "true" : "false");
    append_list(text, "axis", test->axes, test->axis_count);
    append_list(text, "length", test->lengths, test->axis_count);
    struct array result = run_step(&test->x, "%s", text);
    assert_true(array_same_shape(&result.type, &test->x.type));

    rule.from = test->x.type.dtype;
    rule.to = result.type.dtype;
    long double *values = malloc((size_t)window_volume(test) * sizeof *values);
    for (uint64_t nth = 0; nth < sample_count(test); nth++) {
        uint64_t index = sample_index(test, nth);
        long double scale = 0, wanted = expected(values, window_values(test, index, values), &rule, &scale);
        assert_element(&result, index, wanted, scale * (rule.to == DTYPE_F32 ? 1e-6 : 1e-9), test, text);
    }
    /* The samples might miss a tile's seam, and these are exact on both back ends. */
    if (harness_backend() == BACKEND_CUDA && rule.fn <= WINDOW_MAX) {
        harness_use(BACKEND_CPU);
        struct array other = run_step(&test->x, "%s", text);
        harness_use(BACKEND_CUDA);
        for (uint64_t i = 0; memcmp(result.data, other.data, array_bytes(&result.type)) != 0; i++) {
            assert_true(i < array_count(&result.type));
            assert_element(&result, i, array_get(&other, i), 0, test, text);
        }
        array_free(&other);
    }
    free(values);
    array_free(&result);
    array_free(&test->x);
}

static void test_random_windows(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(500); round++) {
        struct window_rule rule = {.fn = (enum window_fn)(round % 8 % 7),
                                   .skip_nan = random_below(2),
                                   .min_count = 1,
                                   .ddof = (double)random_below(3)};
        struct window_case test = window_case_random(rule.fn == WINDOW_MEDIAN ? MEDIAN_MAX_VOLUME : 6000);
        for (int place = 0; place < test.axis_count; place++)
            test.befores[place] = random_below(2) ? test.lengths[place] / 2 : test.lengths[place] - 1;
        if (random_below(3) == 0)
            sprinkle_specials(&test.x);
        if (random_below(4) == 0)
            rule.min_count = (double)random_below((uint64_t)window_volume(&test) + 2);
        char options[32] = "";
        if (random_below(3) == 0)
            sprintf(options, "dtype=%s", result_dtype_names[random_below(C_DTYPE_COUNT + 1)]);
        check(&test, rule, options);
    }
}

/* What a GPU has kernels of its own for. */
static void test_images(void **state)
{
    (void)state;
    static const enum dtype dtypes[] = {DTYPE_U8, DTYPE_U8, DTYPE_I8, DTYPE_U16, DTYPE_I16, DTYPE_F32};
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CUDA ? 300 : 30); round++) {
        enum window_fn fn = (enum window_fn)random_below(3);
        uint64_t width = 8 + random_below(random_below(4) ? 100 : 700);
        struct window_case test = {
            .x = array_random(dtypes[random_below(6)],
                              SHAPE(1 + random_below(5), 8 + random_below(round % 8 ? 70 : 200),
                                    random_below(2) ? width : width / 4 * 4, 1 + random_below(4))),
            .axis_count = fn == WINDOW_MEDIAN ? 2 : 1 + (int)random_below(3),
            .axes = {1, 2, 0},
            .border = (enum border)random_below(BORDER_ZERO + 1),
        };
        int side = 3 + 2 * (int)random_below(3);
        for (int place = 0; place < test.axis_count; place++) {
            int most = place == 2 ? 4 : random_below(3) ? 20 : 300;
            int length = test.lengths[place] =
                fn == WINDOW_MEDIAN ? side : 1 + (int)random_below((uint64_t)most);
            test.befores[place] = fn == WINDOW_MEDIAN || random_below(4) ? length / 2 : length - 1;
        }
        /* Slopes keep the extremes of wide windows from being all alike. */
        for (uint64_t i = 0; i < array_count(&test.x.type) && round % 2; i++) {
            const uint64_t *shape = test.x.type.shape;
            uint64_t column = i / shape[3] % shape[2], row = i / shape[3] / shape[2];
            double wave = sin((double)column / 90 + (double)row / 70);
            array_set(&test.x, i, 60 + 55 * wave + (double)random_below(4));
        }
        if (random_below(2))
            sprinkle_specials(&test.x);
        check(&test, (struct window_rule){.fn = fn, .min_count = 1}, "dtype=same");
    }
}

static void test_longest_windows(void **state)
{
    (void)state;
    for (enum border border = 0; border <= BORDER_ZERO; border++) {
        struct window_case test = {array_random(DTYPE_I32, SHAPE(1 + border % 3)),
                                   1,
                                   {0},
                                   {WINDOW_MAX_LENGTH},
                                   {WINDOW_MAX_LENGTH / 2},
                                   border};
        check(&test, (struct window_rule){.fn = WINDOW_SUM, .min_count = 1}, "");
    }
    for (enum dtype dtype = DTYPE_F32; dtype <= DTYPE_F64; dtype++) {
        struct window_case test = {
            array_random(dtype, SHAPE(70, 80)), 2, {0, 1}, {65, 65}, {32, 32}, BORDER_REFLECT};
        check(&test, (struct window_rule){.fn = WINDOW_MEDIAN, .min_count = 1}, "");
    }
    /* Scratch does not grow with the window. */
    assert_true(
        planned((struct array_type){DTYPE_F64, 2, {1000, 4}}, "window fn=std radius=524287").scratch_bytes <
        1 << 20);
}

/* Values far from zero, stretches of equal ones, and outliers. */
static void test_spreads_keep_their_digits(void **state)
{
    (void)state;
    static const int lengths[] = {2, 3, 30, 41, 700, 10000};
    for (int round = 0; round < 18; round++) {
        enum dtype dtype = (enum dtype[]){DTYPE_F32, DTYPE_F64, DTYPE_I64}[round / 6];
        long double base = dtype == DTYPE_F32 ? 1000 : dtype == DTYPE_F64 ? 1e12 + 0.1 : 1.7e18;
        int length = lengths[round % 6];
        struct window_case test = {
            array_new(dtype, SHAPE(40000)), 1, {0}, {length}, {length - 1}, BORDER_INSIDE};
        for (uint64_t i = 0; i < 40000; i++)
            array_set(&test.x, i,
                      i % 9973 == 0 && i < 15000 ? -4e12 : base + (i < 25000 ? random_below(3) : 77));
        check(&test, (struct window_rule){.fn = WINDOW_STD + round % 2, .min_count = 1, .ddof = 1}, "");
    }
}

static void assert_gives(enum dtype dtype, const double *input, const char *text, const double *wanted,
                         uint64_t count)
{
    struct window_case test = {.x = array_new(dtype, SHAPE(count))};
    for (uint64_t i = 0; i < count; i++)
        array_set(&test.x, i, input[i]);
    struct array result = run_step(&test.x, "%s", text);
    for (uint64_t i = 0; i < count; i++)
        assert_element(&result, i, wanted[i], 0, &test, text);
    array_free(&result);
    array_free(&test.x);
}

static void test_known_values(void **state)
{
    (void)state;
    const double holed[] = {5, 1, NAN, 2, 8, 3, 4};
    assert_gives(DTYPE_F32, holed, "window border=replicate", (double[]){5, NAN, NAN, NAN, 3, 4, 4}, 7);
    assert_gives(DTYPE_F64, holed, "window skip_nan=true", (double[]){3, 3, 1.5, 5, 3, 4, 3.5}, 7);
    assert_gives(DTYPE_F64, holed, "window fn=sum length=2 skip_nan=true min_count=2",
                 (double[]){NAN, 6, NAN, NAN, 10, 11, 7}, 7);
    assert_gives(DTYPE_I8, (double[]){-128, 127, 126, 1}, "window length=2 dtype=same",
                 (double[]){-128, 0, 126, 64}, 4);
    assert_gives(DTYPE_F64, (double[]){1.5e308, 1.5e308}, "window", (double[]){1.5e308, 1.5e308}, 2);

    struct array x = array_of(DTYPE_F64, SHAPE(7), (double[]){4e12, 1, 2, 3, 5, 5, 5});
    struct array result = run_step(&x, "window fn=std length=3");
    assert_true(array_get(&result, 6) == 0);
    array_free(&result);
    array_free(&x);

    x = array_of(DTYPE_U64, SHAPE(2), (uint64_t[]){UINT64_MAX, UINT64_MAX - 3});
    result = run_step(&x, "window");
    assert_true(array_get(&result, 0) == UINT64_MAX - 1);
    array_free(&result);
    array_free(&x);
}

static void test_result_dtypes(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        enum dtype from, to;
    } cases[] = {
        {"window", DTYPE_U8, DTYPE_U8},
        {"window length=3", DTYPE_U8, DTYPE_F32},
        {"window fn=max length=3", DTYPE_I32, DTYPE_I32},
        {"window fn=max min_count=2", DTYPE_I32, DTYPE_F64},
        {"window fn=sum", DTYPE_U16, DTYPE_I64},
        {"window fn=sum", DTYPE_U64, DTYPE_U64},
        {"window fn=sum", DTYPE_F32, DTYPE_F64},
        {"window fn=std", DTYPE_I16, DTYPE_F32},
        {"window fn=mean dtype=same", DTYPE_I16, DTYPE_I16},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (uint64_t size = 0; size < 2; size++)
            assert_int_equal(
                planned((struct array_type){cases[i].from, 1, {size}}, cases[i].text).result.dtype,
                cases[i].to);
}

static void test_refusals(void **state)
{
    (void)state;
    struct array image = {.type = {DTYPE_U8, 2, {100, 100}}};
    assert_refused(&image, 1, "window radius=33", "4225");
    assert_refused(&image, 1, "window fn=min radius=524288", "524287");
    assert_refused(&image, 1, "window fn=min length=1048577 axis=0", "1048576");
    assert_refused(&image, 1, "window length=3", "needs axis");
    assert_refused(&image, 1, "window length=3 radius=1 axis=0", "only one");
    assert_refused(&image, 1, "window radius=1,2,3", "3 values for 2 axes");
    assert_refused(&image, 1, "window axis=0,-2", "twice");
    assert_refused(&(struct array){.type = {DTYPE_F16, 1, {4}}}, 1, "window", "map");
}

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_known_values),
        cmocka_unit_test(test_random_windows),
        cmocka_unit_test(test_images),
        cmocka_unit_test(test_longest_windows),
        cmocka_unit_test(test_spreads_keep_their_digits),
        cmocka_unit_test(test_result_dtypes),
        cmocka_unit_test(test_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
