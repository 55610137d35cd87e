#include "tests/unit/expr_reference.h"
#include "tests/unit/lines_reference.h"

#include <math.h>

static int64_t found(const struct array *x, const char *parameters)
{
    struct array result = run_step(x, "find %s", parameters);
    assert_true(result.type.dtype == DTYPE_I64 && result.type.rank == 0);
    int64_t index = (int64_t)array_get(&result, 0);
    array_free(&result);
    return index;
}

static void test_known_answers(void **state)
{
    (void)state;
    struct array x = array_of(DTYPE_F32, SHAPE(2, 3), (float[]){0, -0.0f, NAN, 5, 101, 300});
    assert_int_equal(found(&x, ""), 2);
    assert_int_equal(found(&x, "expr=x"), 2);
    assert_int_equal(found(&x, "expr=x > 100"), 4);
    assert_int_equal(found(&x, "expr=x > 300"), -1);
    assert_int_equal(found(&x, "expr=i == 5"), 5);
    assert_int_equal(found(&x, "expr=i == 6"), -1);
    assert_refused(&x, 1, "find expr=x >", "column 4");
    assert_refused(&x, 1, "find axis=-3", "takes -2 to 1");
    array_free(&x);
}

/* The harness puts bytes that are not 0 after the array. */
static void check_length(uint64_t length)
{
    static unsigned turn;
    struct array x = array_new(turn++ % C_DTYPE_COUNT, SHAPE(length));
    assert_int_equal(found(&x, ""), -1);
    const uint64_t hits[] = {length - 1, length / 2 + random_below((length + 1) / 2), length / 2,
                             random_below(length / 2 + 1), 0};
    for (size_t i = 0; i < sizeof hits / sizeof hits[0]; i++) {
        array_set(&x, hits[i], 1);
        assert_int_equal(found(&x, ""), hits[i]);
    }
    array_free(&x);
}

static void test_lengths(void **state)
{
    (void)state;
    for (enum dtype dtype = 0; dtype < C_DTYPE_COUNT; dtype++)
        precompile(&(struct array){.type = {dtype, 1, {1}}}, 1, "find");
    precompile_all();
    for_each_length(1 << 18, check_length);
}

/* Blocks take several tiles each, in several waves. */
static void test_the_first_of_many_hits_in_a_large_array(void **state)
{
    (void)state;
    uint64_t length = harness_huge() ? 50000017 : 3000017;
    struct array x = array_new(DTYPE_F64, SHAPE(length));
    for (uint64_t first = length - 1; first > length / 100; first = first * 2 / 3) {
        memset((double *)x.data + first, 0x40, (length - first) * sizeof(double));
        assert_int_equal(found(&x, ""), first);
    }
    array_free(&x);
}

static void test_indices_past_32_bits(void **state)
{
    (void)state;
    if (!harness_huge())
        skip();
    struct array x = array_new(DTYPE_U8, SHAPE((UINT64_C(1) << 32) + 3));
    array_set(&x, array_count(&x.type) - 1, 9);
    assert_int_equal(found(&x, ""), 4294967298);
    array_free(&x);
}

static void check_axis(int rank, const uint64_t *shape, int axis)
{
    static unsigned turn;
    struct array x = array_new(turn++ % 2 ? DTYPE_U8 : DTYPE_F32, rank, shape);
    /* About one hit a line, so that some lines have none and some several. */
    for (uint64_t i = 0; i < array_count(&x.type); i++)
        array_set(&x, i, random_below(shape[(axis + rank) % rank] + 1) == 0);
    struct array result = run_step(&x, "find axis=%d", axis);
    assert_reduces_to(&x, "find", axis, false, &result, "x != 0");
    array_free(&x), array_free(&result);
}

static void test_axes(void **state)
{
    (void)state;
    for_each_axis_case(check_axis);
}

static void test_empty(void **state)
{
    (void)state;
    struct array x = array_new(DTYPE_U8, SHAPE(0, 3));
    assert_int_equal(found(&x, "expr=1"), -1);
    check_axis(SHAPE(0, 3), 0);
    check_axis(SHAPE(0, 3), 1);
    array_free(&x);
}

static void test_random_expressions(void **state)
{
    (void)state;
    enum { CASES = 16 };
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CUDA ? 2 : 20); round++) {
        struct expr_case cases[CASES];
        for (int i = 0; i < CASES; i++) {
            cases[i] = expr_case_random(SHAPE(70, 9));
            precompile(cases[i].inputs, CASE_INPUTS, "find%s expr=%s", i % 2 ? " axis=1" : "", cases[i].text);
        }
        precompile_all();
        for (int i = 0; i < CASES; i++) {
            struct array result =
                run_on(cases[i].inputs, CASE_INPUTS, "find%s expr=%s", i % 2 ? " axis=1" : "", cases[i].text);
            assert_reduces_to(&cases[i].expected, "find", i % 2 ? 1 : NO_AXIS, false, &result, cases[i].text);
            array_free(&result);
            expr_case_free(&cases[i]);
        }
    }
}

int main(int argc, char **argv)
{
    array_cases_start(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_known_answers),
        cmocka_unit_test(test_lengths),
        cmocka_unit_test(test_the_first_of_many_hits_in_a_large_array),
        cmocka_unit_test(test_indices_past_32_bits),
        cmocka_unit_test(test_axes),
        cmocka_unit_test(test_empty),
        cmocka_unit_test(test_random_expressions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
