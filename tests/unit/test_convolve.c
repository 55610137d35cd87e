#include "kernels/convolve/convolve.h"
#include "tests/unit/window_reference.h"

#include <stdio.h>
#include <stdlib.h>

/* A kernel of one axis may be `listed` in the step; otherwise it is the job's second input. Frees the case's
 * array. */
static void check(struct window_case *test, bool listed, const char *options)
{
    bool correlates = random_below(2);
    uint64_t shape[ARRAY_MAX_RANK];
    for (int place = 0; place < test->axis_count; place++) {
        shape[place] = (uint64_t)test->lengths[place];
        test->befores[place] = (test->lengths[place] - !correlates) / 2;
    }
    int taps = window_volume(test), whole[CONVOLVE_MAX_WEIGHTS];
    struct array kernel =
        array_random(random_below(2) || listed ? DTYPE_I8 : DTYPE_F64, test->axis_count, shape);
    for (int tap = 0; tap < taps; tap++) {
        if (random_below(4) == 0)
            array_set(&kernel, (uint64_t)tap, 0);
        whole[tap] = (int)array_get(&kernel, (uint64_t)tap);
    }

    char text[6 * CONVOLVE_MAX_WEIGHTS];
    test->border = test->border == BORDER_INSIDE ? BORDER_REPLICATE : test->border;
    sprintf(text, "convolve border=%s correlate=%s %s%s", border_names[test->border],
            correlates ? "true" : "false", options, listed ? "" : " kernel=y");
    append_list(text, "axis", test->axes, test->axis_count);
    if (listed)
        append_list(text, "kernel", whole, taps);
    struct array result;
    struct error err;
    if (try_step((struct array[]){test->x, kernel}, 2, text, &result, &err))
        fail_msg("%.300s: %s", text, err.message);
    assert_true(array_same_shape(&result.type, &test->x.type));

    bool is_fine = float_dtype_of(result.type.dtype) == DTYPE_F64;
    long double values[CONVOLVE_MAX_WEIGHTS], tolerance = is_fine ? 1e-12 : taps > 256 ? 1e-4 : 1e-5;
    for (uint64_t nth = 0; nth < sample_count(test); nth++) {
        uint64_t index = sample_index(test, nth);
        long double sum = 0, magnitudes = 0;
        window_values(test, index, values);
        for (int tap = 0; tap < taps; tap++) {
            long double weight = array_get(&kernel, (uint64_t)(correlates ? tap : taps - 1 - tap));
            sum += weight == 0 ? 0 : weight * values[tap];
            magnitudes += weight == 0 ? 0 : fabsl(weight * values[tap]);
        }
        assert_element(&result, index, sum, magnitudes * tolerance, test, text);
    }
    array_free(&result);
    array_free(&kernel);
    array_free(&test->x);
}

static void test_random_kernels(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(300); round++) {
        struct window_case test = window_case_random(CONVOLVE_MAX_WEIGHTS);
        char options[32] = "";
        if (random_below(3) == 0)
            sprintf(options, "dtype=%s", result_dtype_names[random_below(C_DTYPE_COUNT + 1)]);
        if (random_below(3) == 0)
            sprinkle_specials(&test.x);
        check(&test, test.axis_count == 1 && test.lengths[0] > 1 && random_below(2), options);
    }
}

static void test_images_of_many_tiles(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(40); round++) {
        int most = round % 5 ? 8 : 40;
        struct window_case test = {
            .x = array_random((enum dtype)random_below(C_DTYPE_COUNT),
                              SHAPE(2, 20 + random_below(60), 100 + random_below(300), 1 + random_below(4))),
            .axis_count = 2 + (round % 3 == 0),
            .axes = {1, 2, 0},
            .lengths = {1 + (int)random_below((uint64_t)most), 1 + (int)random_below((uint64_t)most), 2},
            .border = (enum border)random_below(BORDER_ZERO + 1),
        };
        sprinkle_specials(&test.x);
        check(&test, false, "");
    }
}

static void test_the_longest_list(void **state)
{
    (void)state;
    struct window_case test = {
        .x = array_random(DTYPE_F32, SHAPE(5000)), .axis_count = 1, .lengths = {CONVOLVE_MAX_WEIGHTS}};
    check(&test, true, "");
}

static void test_refusals(void **state)
{
    (void)state;
    struct array inputs[] = {{.type = {DTYPE_U8, 2, {100, 100}}},
                             {.type = {DTYPE_F32, 2, {66, 65}}},
                             {.type = {DTYPE_F16, 2, {3, 3}}},
                             {.type = {DTYPE_F32, 2, {3, 0}}}};
    assert_refused(inputs, 4, "convolve", "nested lists");
    assert_refused(inputs, 4, "convolve kernel=3", "nested lists");
    assert_refused(inputs, 4, "convolve kernel=y", "4225");
    assert_refused(inputs, 4, "convolve kernel=z", "map");
    assert_refused(inputs, 4, "convolve kernel=w", "1 to 4225");
    assert_refused(inputs, 4, "convolve kernel=sobel", "sobel");
    assert_refused(inputs, 4, "convolve kernel=1,2,1", "one axis for each");
    assert_refused(inputs, 4, "convolve kernel=1,nan axis=0", "finite");
    assert_refused(inputs, 4, "convolve kernel=1,2 axis=0 border=inside", "replicate");
}

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_kernels),
        cmocka_unit_test(test_images_of_many_tiles),
        cmocka_unit_test(test_the_longest_list),
        cmocka_unit_test(test_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
