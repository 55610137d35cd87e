#include "tests/unit/expr_reference.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT(list) (sizeof(list) / sizeof(list)[0])

/* An expression of one value, and what map gives by default. */
struct example {
    const char *expr;
    enum dtype dtype;
    long double x;
    enum dtype result_dtype;
    long double result;
};

static const struct example examples[] = {
    {"x", DTYPE_I8, -3, DTYPE_I8, -3},
    {"((x))", DTYPE_U16, 9, DTYPE_U16, 9},
    {"+x", DTYPE_U8, 9, DTYPE_I64, 9},
    {"x + 1", DTYPE_U8, 255, DTYPE_I64, 256},
    {"x - 1", DTYPE_U64, 0, DTYPE_U64, UINT64_MAX},
    {"x + 1", DTYPE_I64, INT64_MAX, DTYPE_I64, INT64_MIN},
    {"x / 2", DTYPE_I16, 3, DTYPE_F32, 1.5},
    {"x / 2", DTYPE_I32, 3, DTYPE_F64, 1.5},
    {"x + i", DTYPE_F32, 3, DTYPE_F64, 3},
    {"0.1", DTYPE_U8, 0, DTYPE_F32, 0.1f},
    {"pi", DTYPE_F64, 0, DTYPE_F64, M_PI},
    {"1_000 + 0xF_f + 0o17 + 0b11 + 00", DTYPE_U8, 0, DTYPE_I64, 1273},
    {".5 + 5. + 1E2 + 2.5e-1 + 0x1e+1", DTYPE_F64, 0, DTYPE_F64, 136.75},
    {"-x**2", DTYPE_U8, 3, DTYPE_I64, -9},
    {"x**-1", DTYPE_U8, 4, DTYPE_F32, 0.25},
    {"x**2.0", DTYPE_U8, 4, DTYPE_F32, 16},
    {"x**1**3", DTYPE_U8, 4, DTYPE_F32, 4},
    {"x**1000000001", DTYPE_I8, -1, DTYPE_I64, -1},
    {"x**41", DTYPE_U64, 3, DTYPE_U64, 18026252303461234787u},
    {"x**0.5", DTYPE_F32, -INFINITY, DTYPE_F32, INFINITY},
    {"x**0.5", DTYPE_F32, -0.0, DTYPE_F32, 0},
    {"x // 2", DTYPE_I32, -7, DTYPE_I64, -4},
    {"x % -2", DTYPE_I32, 7, DTYPE_I64, -1},
    {"x // 0 + x % 0 + 5 // (x - x)", DTYPE_I32, 7, DTYPE_I64, 0},
    {"x // -1", DTYPE_I32, INT32_MIN, DTYPE_I64, 0x1p31},
    {"(-9223372036854775807 - 1) // x", DTYPE_I8, -1, DTYPE_I64, INT64_MIN},
    {"-9223372036854775808 % x", DTYPE_I8, -1, DTYPE_I64, 0},
    {"x // 0.1", DTYPE_F64, 1, DTYPE_F64, 9},
    {"x % 2", DTYPE_F64, -0.5, DTYPE_F64, 1.5},
    {"x // 0", DTYPE_F32, -1, DTYPE_F32, -INFINITY},
    {"1 << x", DTYPE_I8, 64, DTYPE_I64, 0},
    {"1 << x", DTYPE_I8, 63, DTYPE_I64, INT64_MIN},
    {"-5 >> x", DTYPE_I8, -1, DTYPE_I64, -1},
    {"x >> 64", DTYPE_U64, UINT64_MAX, DTYPE_U64, 0},
    {"x > -1", DTYPE_U64, UINT64_MAX, DTYPE_U8, 1},
    {"x == 18446744073709551615", DTYPE_I8, -1, DTYPE_U8, 0},
    {"~(x > 1) | (x < 0)", DTYPE_U8, 1, DTYPE_U8, 1},
    {"(x > 0) + (x > 0)", DTYPE_U8, 1, DTYPE_I64, 2},
    {"x and 7", DTYPE_F32, NAN, DTYPE_U8, 1},
    {"not x == 2", DTYPE_U8, 3, DTYPE_U8, 1},
    {"min(3, x, 1)", DTYPE_F32, NAN, DTYPE_F32, NAN},
    {"max(1, x, 2, 0)", DTYPE_U8, 5, DTYPE_I64, 5},
    {"round(x) + 10 * round(x + 1)", DTYPE_F32, 2.5, DTYPE_F32, 42},
    {"floor(x)", DTYPE_I64, INT64_MAX, DTYPE_I64, INT64_MAX},
    {"where(x, 1, 2)", DTYPE_F32, 0, DTYPE_I64, 2},
    {"x * x - 1", DTYPE_F32, 1 + 0x1p-12, DTYPE_F32, 0x1p-11}, /* fused, it would be 0x1.0008p-11 */
};

static void test_examples(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(examples); i++)
        precompile(&(struct array){.type = {examples[i].dtype, 1, {1}}}, 1, "map expr=%s", examples[i].expr);
    precompile_all();
    for (const struct example *example = examples; example < examples + COUNT(examples); example++) {
        struct array x = array_new(example->dtype, SHAPE(1)),
                     expected = array_new(example->result_dtype, SHAPE(1));
        array_set(&x, 0, example->x);
        array_set(&expected, 0, example->result);
        struct array result = run_step(&x, "map expr=%s", example->expr);
        assert_arrays_equal(&result, &expected, example->expr);
        array_free(&x), array_free(&expected), array_free(&result);
    }
}

static struct array stored(const struct array *values, enum dtype dtype)
{
    struct array result = array_new(dtype, values->type.rank, values->type.shape);
    long double count = ldexpl(1, 8 * (int)dtype_size(dtype)),
                least = dtype_is_signed(dtype) ? -count / 2 : 0;
    for (uint64_t i = 0; i < array_count(&values->type); i++) {
        long double value = array_get(values, i);
        if (!dtype_is_float(dtype))
            value = isnan(value) ? 0 : fminl(fmaxl(nearbyintl(value), least), least + count - 1);
        array_set(&result, i, value);
    }
    return result;
}

static void test_stores_round_and_clamp(void **state)
{
    (void)state;
    int stride = harness_rounds(10) < 10 ? 7 : 1;
    for (int pair = 0; pair < C_DTYPE_COUNT * C_DTYPE_COUNT; pair += stride)
        precompile(&(struct array){.type = {pair / C_DTYPE_COUNT, 1, {1}}}, 1, "map dtype=%s expr=x",
                   dtype_names[pair % C_DTYPE_COUNT]);
    precompile_all();
    for (int pair = 0; pair < C_DTYPE_COUNT * C_DTYPE_COUNT; pair += stride) {
        struct array x = array_awkward(pair / C_DTYPE_COUNT, SHAPE(777)),
                     expected = stored(&x, pair % C_DTYPE_COUNT);
        struct array result = run_step(&x, "map dtype=%s expr=x", dtype_names[pair % C_DTYPE_COUNT]);
        assert_arrays_equal(&result, &expected, dtype_names[x.type.dtype]);
        array_free(&x), array_free(&expected), array_free(&result);
    }
}

/* Half are stored in a random dtype. On CUDA, the CPU must give the same bits, those of NaN included. */
static void check_random_expressions(int count)
{
    struct expr_case *cases = calloc(count, sizeof *cases);
    char(*options)[16] = calloc(count, sizeof *options);
    for (int i = 0; i < count; i++) {
        cases[i] = expr_case_random(1, (uint64_t[]){1 + random_below(i % 16 ? 200 : 5000)});
        if (i % 2) {
            struct array exact = cases[i].expected;
            cases[i].expected = stored(&exact, random_below(C_DTYPE_COUNT));
            snprintf(options[i], sizeof options[i], " dtype=%s", dtype_names[cases[i].expected.type.dtype]);
            array_free(&exact);
        }
        precompile(cases[i].inputs, CASE_INPUTS, "map%s expr=%s", options[i], cases[i].text);
    }
    precompile_all();
    for (int i = 0; i < count; i++) {
        struct array result =
            run_on(cases[i].inputs, CASE_INPUTS, "map%s expr=%s", options[i], cases[i].text);
        assert_arrays_equal(&result, &cases[i].expected, cases[i].text);
        if (harness_backend() == BACKEND_CUDA) {
            harness_use(BACKEND_CPU);
            struct array on_cpu =
                run_on(cases[i].inputs, CASE_INPUTS, "map%s expr=%s", options[i], cases[i].text);
            harness_use(BACKEND_CUDA);
            assert_memory_equal(result.data, on_cpu.data, array_bytes(&result.type));
            array_free(&on_cpu);
        }
        array_free(&result);
        expr_case_free(&cases[i]);
    }
    free(cases), free(options);
}

/* On CUDA they outnumber the memory cache. */
static void test_random_expressions(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CUDA ? 10 : 200); round++)
        check_random_expressions(32);
}

static void check_length(uint64_t length)
{
    static const enum dtype dtypes[] = {DTYPE_U8, DTYPE_I16, DTYPE_F32, DTYPE_F64};
    for (size_t d = 0; d < COUNT(dtypes); d++) {
        struct array in[] = {array_random(dtypes[d], SHAPE(length)), array_random(DTYPE_I8, SHAPE(length))};
        struct array expected = array_new(dtypes[d], SHAPE(length));
        for (uint64_t i = 0; i < length; i++)
            array_set(&expected, i, array_get(&in[1], i) > 0 ? array_get(&in[0], i) : i % 101);
        struct array result = run_on(in, 2, "map dtype=same expr=where(y > 0, x, i %% 101)");
        assert_arrays_equal(&result, &expected, dtype_names[dtypes[d]]);
        array_free(&in[0]), array_free(&in[1]), array_free(&expected), array_free(&result);
    }
}

static void test_lengths(void **state)
{
    (void)state;
    check_length(0);
    for_each_length(1 << 17, check_length);
}

static long double angle_from_left(long double height)
{
    return atan2l(height, -3);
}

static const struct {
    const char *expr;
    long double (*exact)(long double);
    double power, scale;
} inexact[] = {
    {"exp(x)", expl, 0, 80},      {"log(x)", logl, 0, 1e6},   {"sin(x)", sinl, 0, 1e7},
    {"cos(x)", cosl, 0, 10},      {"tanh(x)", tanhl, 0, 5},   {"x**3", NULL, 3, 100},
    {"x**4", NULL, 4, 100},       {"x**7", NULL, 7, 100},     {"x**-2.5", NULL, -2.5, 9},
    {"x**0.5", NULL, 0.5, 9},     {"tan(x)", tanl, 0, 100},   {"log2(x)", log2l, 0, 1e6},
    {"log10(x)", log10l, 0, 1e6}, {"log1p(x)", log1pl, 0, 2}, {"atan2(x, -3)", angle_from_left, 0, 50},
};

static void test_functions_are_within_4_ulp(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * COUNT(inexact); i++)
        precompile(&(struct array){.type = {DTYPE_F32 + i % 2, 1, {1}}}, 1, "map expr=%s",
                   inexact[i / 2].expr);
    precompile_all();
    for (size_t i = 0; i < 2 * COUNT(inexact); i++) {
        struct array x = array_random(DTYPE_F32 + i % 2, SHAPE(2000));
        for (uint64_t k = 0; k < 2000; k++)
            array_set(&x, k, array_get(&x, k) * inexact[i / 2].scale);
        struct array result = run_step(&x, "map expr=%s", inexact[i / 2].expr);
        for (uint64_t k = 0; k < 2000; k++) {
            long double in = array_get(&x, k), out = array_get(&result, k);
            long double exact =
                inexact[i / 2].exact ? inexact[i / 2].exact(in) : powl(in, inexact[i / 2].power);
            if (isnan(exact)
                    ? !isnan(out)
                    : !(fabsl(out - exact) <= ldexpl(i % 2 ? DBL_EPSILON : FLT_EPSILON, ilogbl(exact) + 2)))
                fail_msg("%s at %.20Lg gave %.20Lg, not %.20Lg", inexact[i / 2].expr, in, out, exact);
        }
        array_free(&x), array_free(&result);
    }
}

static void assert_gives(const struct array *in, size_t count, const char *expr, struct array expected)
{
    struct array result = run_on(in, count, "map expr=%s", expr);
    assert_arrays_equal(&result, &expected, expr);
    array_free(&result), array_free(&expected);
}

static void test_operands_and_shapes(void **state)
{
    (void)state;
    struct array in[] = {
        array_of(DTYPE_U8, SHAPE(2, 1), (uint8_t[]){1, 2}),
        array_of(DTYPE_F64, 0, NULL, (double[]){0.1}),
        array_of(DTYPE_I16, SHAPE(3), (int16_t[]){4, 5, 6}),
        array_of(DTYPE_F32, SHAPE(2, 1), (float[]){10, 20}),
    };
    assert_gives(in, 4, "src + w", array_of(DTYPE_F32, SHAPE(2, 1), (float[]){11, 22}));
    assert_gives(in, 4, "x * y", array_of(DTYPE_F32, SHAPE(2, 1), (float[]){0.1f, 0.2f}));
    assert_gives(in, 4, "y * 2", array_of(DTYPE_F64, 0, NULL, (double[]){0.2}));
    assert_gives(in, 4, "z", array_of(DTYPE_I16, SHAPE(3), (int16_t[]){4, 5, 6}));
    assert_gives(in, 4, "i", array_of(DTYPE_I64, SHAPE(2, 1), (int64_t[]){0, 1}));
    assert_refused(in, 4, "map expr=z + y + [1, 2]", "column 9: the list has the shape [2] but z has [3]");
    assert_refused(in, 3, "map expr=1 + w", "column 5: w needs a job with 4 inputs");
    for (size_t i = 0; i < COUNT(in); i++)
        array_free(&in[i]);
}

static void test_errors_give_their_column(void **state)
{
    (void)state;
    static const char *const errors[][2] = {
        {"", "column 1: the expression ends"},
        {"x +", "column 4: the expression ends"},
        {"(x", "column 3: the expression ends where an operator or ')'"},
        {"x)", "column 2: found ')'"},
        {"x x", "column 3: found 'x'"},
        {"x * * 2", "column 5: found '*'"},
        {"x + foo(x)", "column 5: 'foo' is unknown"},
        {"sin x", "column 5: found 'x'"},
        {"sin()", "column 5: found ')'"},
        {"sin(x, x)", "column 1: sin takes 1 argument, not 2"},
        {"1 + max(x)", "column 5: max takes 2 or more"},
        {"0 < x < 1", "column 7: '<' chains"},
        {"x + not x", "column 5: 'not' needs parentheses"},
        {"x && x", "column 3: '&&' is not an operator; write 'and'"},
        {"x = 1", "column 3: '=' is not an operator; write '=='"},
        {"x{0}", "column 2: '{'"},
        {"x \xc3\x97 2", "column 3: the byte 0xc3"},
        {"1 + 2x", "column 5: '2x' is not a number"},
        {"x + 1e", "column 5: '1e' is not a number"},
        {"x + 1__0", "column 5: '1__0' is not a number"},
        {"x + 0x", "column 5: '0x' is not a number"},
        {"x + 010", "column 5: 010 has a leading zero"},
        {"x + 18446744073709551616", "column 5: 18446744073709551616 does not fit"},
        {"x + -9223372036854775809", "column 5: the integer is below"},
        {"x > 0 & x", "column 7: '&' takes integers"},
        {"~x", "column 1: '~' takes integers"},
        {"1 << x", "column 3: '<<' takes integers"},
    };
    struct array x = {.type = {DTYPE_F32, 1, {4}}};
    for (size_t i = 0; i < COUNT(errors); i++) {
        char text[80];
        snprintf(text, sizeof text, "map expr=%s", errors[i][0]);
        assert_refused(&x, 1, text, errors[i][1]);
    }
    assert_refused(&x, 1, "map", "expr");
    assert_refused(&x, 1, "map dtype=f8 expr=x", "f8");
}

/* "map expr=", then `count` of `before`, an x, and `count` of `after`. */
static const char *repeated(const char *before, const char *after, int count)
{
    static char text[8000];
    char *at = stpcpy(text, "map expr=");
    for (int i = 0; i <= 2 * count; i++)
        at = stpcpy(at, i < count ? before : i == count ? "x" : after);
    return text;
}

static void test_limits(void **state)
{
    (void)state;
    static const struct {
        const char *before, *after;
        int most;
        double result; /* for an x of 1 */
        const char *refusal;
    } limits[] = {
        {"(", ")", 64, 1, "column 65: the nesting is deeper than 64"},
        {"-", "", 64, 1, "column 65: the nesting"},
        {"x**", "", 64, 1, "column 194: the nesting"},
        {"x*2+x*3*abs(", "/6)", 64, 14, "column 780: the nesting"},
        {"x+", "", 2047, 2048, "column 4097: the expression has 4097 characters"},
        {"1+", "", 2047, 2048, "column 4097"},
        {"x**15+", "", 682, 683, "column 4097"},
        {" ", "", 4095, 1, "column 4097"},
    };
    struct array x = array_of(DTYPE_I32, SHAPE(1), (int32_t[]){1});
    for (size_t i = 0; i < COUNT(limits); i++)
        precompile(&x, 1, "%s", repeated(limits[i].before, limits[i].after, limits[i].most));
    precompile_all();
    for (size_t i = 0; i < COUNT(limits); i++) {
        struct array result = run_step(&x, "%s", repeated(limits[i].before, limits[i].after, limits[i].most));
        assert_true(fabsl(array_get(&result, 0) - limits[i].result) < 1e-12);
        assert_refused(&x, 1, repeated(limits[i].before, limits[i].after, limits[i].most + 1),
                       limits[i].refusal);
        array_free(&result);
    }
    array_free(&x);
}

static uint64_t cost_of(const char *text)
{
    return planned((struct array_type){DTYPE_F32, 1, {1 << 20}}, text).cost;
}

static void test_cost_counts_arithmetic(void **state)
{
    (void)state;
    assert_int_equal(cost_of("map expr=x*x"), 8 << 20);
    assert_true(cost_of(repeated("sin(", ")", 60)) > 20 * cost_of("map expr=x*x"));
}

static void test_indices_past_32_bits(void **state)
{
    (void)state;
    if (!harness_huge())
        skip();
    const uint64_t length = (UINT64_C(1) << 32) + 3;
    struct array x = array_new(DTYPE_U8, SHAPE(length));
    array_set(&x, length - 1, 7);
    struct array result = run_step(&x, "map dtype=u8 expr=x + (i >> 31)");
    for (uint64_t i = 1; i < length; i += 1 << 20)
        assert_true(array_get(&result, i) == i >> 31);
    assert_true(array_get(&result, length - 1) == 9);
    array_free(&x), array_free(&result);
}

int main(int argc, char **argv)
{
    array_cases_start(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_examples),
        cmocka_unit_test(test_stores_round_and_clamp),
        cmocka_unit_test(test_random_expressions),
        cmocka_unit_test(test_lengths),
        cmocka_unit_test(test_functions_are_within_4_ulp),
        cmocka_unit_test(test_operands_and_shapes),
        cmocka_unit_test(test_errors_give_their_column),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_cost_counts_arithmetic),
        cmocka_unit_test(test_indices_past_32_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
