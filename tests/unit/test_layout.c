/* slice, transpose and reshape, alone and fused, at sizes that reach every way of tiling and reading. */
#include "tests/unit/array_cases.h"
#include "tests/unit/layout_reference.h"

#include <stdio.h>

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

static const enum dtype by_size[] = {DTYPE_U8, DTYPE_I16, DTYPE_U32, DTYPE_I64};

struct layout_case {
    struct array x;
    struct chain chain;
};

/* Kernels are compiled for many cases at once. */
static struct layout_case cases[64];
static size_t case_count;

static void check_cases(void)
{
    for (size_t i = 0; i < case_count; i++)
        precompile(&cases[i].x, 1, "%s", cases[i].chain.text);
    precompile_all();
    for (; case_count > 0; case_count--) {
        struct layout_case *each = &cases[case_count - 1];
        struct array result = run_on(&each->x, 1, "%s", each->chain.text);
        char what[sizeof each->chain.text + 2 * SHAPE_TEXT_SIZE], shape[SHAPE_TEXT_SIZE];
        snprintf(what, sizeof what, "%s %s: %s", dtype_names[each->x.type.dtype],
                 shape_format(shape, &each->x.type), each->chain.text);
        assert_arrays_equal(&result, &each->chain.result, what);
        array_free(&result), array_free(&each->x), array_free(&each->chain.result);
    }
}

static struct chain *add_case(enum dtype dtype, int rank, const uint64_t *shape)
{
    if (case_count == COUNT(cases))
        check_cases();
    struct layout_case *added = &cases[case_count++];
    added->x = array_random(dtype, rank, shape);
    added->chain = chain_start(&added->x);
    return &added->chain;
}

static void test_pictures(void **state)
{
    (void)state;
    static const int64_t sides[][2] = {{64, 96}, {37, 1031}, {1031, 37}, {2, 3}};
    for (int round = 0; round < harness_rounds(40); round++) {
        enum dtype dtype = by_size[round % 5 % 4];
        int64_t channels = 1 + (round + 2) % 4, h = sides[round / 2 % 4][0], w = sides[round / 2 % 4][1];
        struct pick rows = {0, h, 1}, columns = {0, w, 1}, all = {0, channels, 1};
        chain_slice(add_case(dtype, SHAPE(h, w, channels)), (struct pick[]){rows, {w - 1, w, -1}, all});
        chain_slice(add_case(dtype, SHAPE(h, w, channels)),
                    (struct pick[]){{1, h - 1, 1}, {1, w - 2, 1}, all});
        chain_slice(add_case(dtype, SHAPE(h, w, channels)),
                    (struct pick[]){rows, columns, {channels - 1, channels, -1}});
        chain_slice(add_case(dtype, SHAPE(h, w, channels)),
                    (struct pick[]){{0, h / 2, 2}, {1, w / 2, 2}, all});
        chain_transpose(add_case(dtype, SHAPE(h, w, channels)), (int[]){2, 0, 1});
        chain_transpose(add_case(dtype, SHAPE(h, w, channels)), (int[]){1, 0, 2});
        chain_transpose(add_case(dtype, SHAPE(channels, h, w)), (int[]){1, 2, 0});
    }
    check_cases();
}

static struct chain *add_random_case(void)
{
    static const uint64_t sizes[] = {1, 2, 3, 4, 5, 7, 12, 16, 33, 48, 64, 100, 257, 320, 1025};
    uint64_t shape[ARRAY_MAX_RANK], count = 1;
    int rank = 1 + (int)random_below(5);
    for (int i = 0; i < rank; count *= shape[i++])
        for (shape[i] = sizes[random_below(COUNT(sizes))]; count * shape[i] > 200000;)
            shape[i] = 1 + random_below(3);
    struct chain *chain = add_case(by_size[random_below(4)], rank, shape);
    for (uint64_t steps = 1 + random_below(4); steps > 0; steps--)
        chain_add_random(chain);
    return chain;
}

static void test_random_chains(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(400); round++)
        add_random_case();
    check_cases();
}

/* Of the chain's result, which it replaces: the first index of the last element's value, by find or argmax.
 */
static void close_with_search(struct chain *chain, bool by_reduce)
{
    uint64_t last = array_count(&chain->result.type) - 1;
    long double wanted = array_get(&chain->result, last);
    int64_t first = 0;
    while (array_get(&chain->result, first) != wanted)
        first++;
    snprintf(chain->text + strlen(chain->text), 80, ";%s expr=x == %.0Lf",
             by_reduce ? "reduce fn=argmax" : "find", wanted);
    array_free(&chain->result);
    chain->result = array_of(DTYPE_I64, 0, NULL, &first);
}

static void test_chains_that_end_in_a_search(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(120); round++)
        close_with_search(add_random_case(), round % 2);
    check_cases();
}

static void assert_picks(const char *index, int rank, const uint64_t *shape, const uint8_t *expected)
{
    struct array x = array_of(DTYPE_U8, SHAPE(2, 3), (uint8_t[]){0, 1, 2, 3, 4, 5});
    struct array result = run_step(&x, "slice index=%s", index);
    assert_arrays_equal(
        &result,
        &(struct array){{DTYPE_U8, rank, {shape[0], rank > 1 ? shape[1] : 0, rank > 2 ? shape[2] : 0}},
                        (void *)expected},
        index);
    array_free(&x), array_free(&result);
}

static void test_index_texts(void **state)
{
    (void)state;
    assert_picks("1", SHAPE(3), (uint8_t[]){3, 4, 5});
    assert_picks(" ... , -1 ,", SHAPE(2), (uint8_t[]){2, 5});
    assert_picks("None, ::-1, None:2", SHAPE(1, 2, 2), (uint8_t[]){3, 4, 0, 1});
    assert_picks("-99:99999999999999999999999, ::-99999999999999999999", SHAPE(2, 1), (uint8_t[]){2, 5});
    assert_picks("1:1", SHAPE(0, 3), (uint8_t[]){0});
    assert_picks("-1, - 1, None", SHAPE(1), (uint8_t[]){5});
}

static void test_refusals(void **state)
{
    (void)state;
    static const char *const errors[][2] = {
        {"slice index=", "has \"\" where an integer"},
        {"slice index=1,,", "has \"\" where an integer"},
        {"slice index=1.5", "has \"1.5\" where"},
        {"slice index=[0,1]", "has \"[0\" where"},
        {"slice index=1:2:3:4", "has \"1:2:3:4\" where"},
        {"slice index=::0", "index ::0 has a step of 0"},
        {"slice index=0, -4", "index -4 is outside axis 1, whose size is 3"},
        {"slice index=0, 0, 0", "is for 3 axes, but the shape is [2,3]"},
        {"slice index=..., ...", "has ... twice"},
        {"slice index=None,None,None,None,None,None,None", "more than the 8 axes"},
        {"transpose axes=0,0", "axes is [0,0]; it must name each of the 2 axes of [2,3] once"},
        {"transpose axes=0,2", "axes is [0,2]"},
        {"transpose axes=0", "axes is [0]"},
        {"reshape shape=4,-1", "shape is [4,-1], which does not fit the 6 elements of [2,3]"},
        {"reshape shape=-1,-1", "only one size may be -1"},
        {"reshape shape=0,-1", "does not fit"},
        {"reshape shape=6,-2", "shape[1] is -2; it must be an integer from -1 up"},
    };
    for (size_t i = 0; i < COUNT(errors); i++)
        assert_refused(&(struct array){.type = {DTYPE_U8, 2, {2, 3}}}, 1, errors[i][0], errors[i][1]);
}

static void test_arrays_past_32_bits(void **state)
{
    (void)state;
    if (!harness_huge())
        skip();
    const uint64_t rows = 65539, columns = 65541;
    struct array x = array_random(DTYPE_U8, SHAPE(rows, columns));
    struct array result = run_step(&x, "slice index=::-1;transpose");
    for (uint64_t at = rows * columns - 1; at < rows * columns; at -= 1 + random_below(1 << 14))
        assert_true(array_get(&result, at) == array_get(&x, (rows - 1 - at % rows) * columns + at / rows));
    array_free(&x), array_free(&result);
}

int main(int argc, char **argv)
{
    array_cases_start(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pictures),
        cmocka_unit_test(test_random_chains),
        cmocka_unit_test(test_chains_that_end_in_a_search),
        cmocka_unit_test(test_index_texts),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_arrays_past_32_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
