/* Indices, broadcasting, lists and tables in expressions. */
#include "kernels/expr/expr.h"
#include "tests/unit/array_cases.h"

#include <stdio.h>

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

static uint64_t clamped(long double index, uint64_t size)
{
    return index < 0 ? 0 : index >= size ? size - 1 : (uint64_t)index;
}

/* Appends an integer expression that may wrap, over i0, i1 and the arrays y and z. */
static char *write_index(char *at, int depth)
{
    static const char *const leaves[] = {"i0",
                                         "i1",
                                         "i1",
                                         "n1",
                                         "i",
                                         "y",
                                         "z",
                                         "1",
                                         "2",
                                         "3",
                                         "7",
                                         "255",
                                         "2147483647",
                                         "4294967296",
                                         "9223372036854775807",
                                         "18446744073709551615",
                                         "(y > z)",
                                         "int(y * 1e9)",
                                         "[5, -70000, 9][z]"};
    static const char *const operators[] = {"+", "+",  "-",  "-", "*", "*", "//",
                                            "%", "<<", ">>", "&", "|", "^"};
    if (depth == 0 || random_below(4) == 0)
        return stpcpy(at, leaves[random_below(random_below(2) ? 4 : COUNT(leaves))]);
    bool is_call = random_below(8) == 0;
    at = write_index(stpcpy(at, is_call ? random_below(2) ? "min(" : "max(" : "("), depth - 1);
    at = stpcpy(at, is_call ? "," : operators[random_below(COUNT(operators))]);
    return stpcpy(write_index(at, depth - 1), ")");
}

/* Each index is also stored by a step of its own, which says where the read must be. */
static void test_no_index_leaves_its_array(void **state)
{
    (void)state;
    enum { CASES = 32 };
    static const enum dtype integers[] = {DTYPE_U8, DTYPE_I8, DTYPE_I16, DTYPE_I32, DTYPE_U64, DTYPE_I64};
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CUDA ? 4 : 40); round++) {
        struct array in[CASES][3];
        char texts[CASES][3][1400];
        for (int c = 0; c < CASES; c++) {
            uint64_t height = 1 + random_below(9), width = 1 + random_below(300);
            char row[600], column[600];
            in[c][0] =
                array_random(integers[random_below(6)], SHAPE(1 + random_below(20), 1 + random_below(400)));
            in[c][1] = array_awkward(integers[random_below(6)], SHAPE(height, 1));
            in[c][2] = array_awkward(integers[random_below(6)], SHAPE(width));
            write_index(row, (int)random_below(4)), write_index(column, (int)random_below(4));
            /* Naming i makes F the same in all three. */
            const char *format = "map shape=%lu,%lu expr=%s%s%s%s%s";
            snprintf(texts[c][0], sizeof texts[c][0], format, height, width, "x[", row, " + 0*i, ", column,
                     "]");
            snprintf(texts[c][1], sizeof texts[c][1], format, height, width, row, " + 0*i", "", "", "");
            snprintf(texts[c][2], sizeof texts[c][2], format, height, width, column, " + 0*i", "", "", "");
            for (int t = 0; t < 3; t++)
                precompile(in[c], 3, "%s", texts[c][t]);
        }
        precompile_all();
        for (int c = 0; c < CASES; c++) {
            struct array got[3];
            for (int t = 0; t < 3; t++)
                got[t] = run_on(in[c], 3, "%s", texts[c][t]);
            const uint64_t *shape = in[c][0].type.shape;
            for (uint64_t k = 0; k < array_count(&got[0].type); k++) {
                uint64_t at = clamped(array_get(&got[1], k), shape[0]) * shape[1] +
                              clamped(array_get(&got[2], k), shape[1]);
                if (array_get(&got[0], k) != array_get(&in[c][0], at))
                    fail_msg("%s is wrong at %lu", texts[c][0], k);
            }
            for (int t = 0; t < 3; t++)
                array_free(&got[t]), array_free(&in[c][t]);
        }
    }
}

static void check_stencil(enum dtype dtype, uint64_t height, uint64_t width)
{
    struct array x = array_random(dtype, SHAPE(height, width)),
                 expected = array_new(DTYPE_I64, SHAPE(height, width));
    for (uint64_t k = 0; k < height * width; k++) {
        uint64_t row = k / width, column = k % width;
        array_set(&expected, k,
                  array_get(&x, clamped(row - 1.0L, height) * width + column) -
                      array_get(&x, row * width + clamped(column + 2, width)) + array_get(&x, column) * 2 -
                      array_get(&x, row * width));
    }
    struct array result = run_step(&x, "slice as=top index=0;slice of=y as=left index=:, :1;"
                                       "map of=y expr=x[row - 1, col] - x[row, col + 2] + top * 2 - left");
    assert_arrays_equal(&result, &expected, "a stencil");
    array_free(&x), array_free(&expected), array_free(&result);
}

static void test_stencils_and_broadcasts(void **state)
{
    (void)state;
    static const uint64_t widths[] = {1, 3, 4, 10, 64, 67, 1000, 1031};
    for (size_t i = 0; i < COUNT(widths); i += harness_rounds(10) < 10 ? 3 : 1)
        check_stencil(i % 2 ? DTYPE_U8 : DTYPE_I32, 1 + 9000 / widths[i], widths[i]);
}

static bool has_table(const struct array *inputs, size_t count, const char *text)
{
    struct graph graph;
    struct error err;
    assert_int_equal(plan_steps(&graph, inputs, count, text, &err), 0);
    bool found = graph.steps[graph.step_count - 1].expr->table_length > 0;
    graph_release(&graph);
    return found;
}

/* The same numbers as i16 are too many for a table. */
static void test_a_table_changes_no_bit(void **state)
{
    (void)state;
    static const char *const steps[] = {
        "map dtype=u8 expr=255 * (x/255) ** 2.2",
        "map expr=y[x]",
        "map dtype=f16 expr=(x/255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]",
        "map dtype=bf16 expr=(x/255 - [0.485, 0.456, 0.406]) / y[ch];transpose axes=2,0,1",
        "slice index=1:, ::-1;map expr=sqrt(x) / 3 + [1, 2, 3, 4, 5, 6, 7, 8, 9.5][x // 30] + row",
        "map dtype=f64 expr=where(ch == 1, x, exp(x / 64)) * x[0, col, ch]",
        "reduce fn=argmax expr=sin(x) * [1, -1, 2]",
        "reduce fn=min axis=0 expr=log(x) / 3",
        "find expr=tanh(x / 64) * [0, 0, 1] > 0.9",
    };
    for (size_t i = 0; i < 2 * COUNT(steps); i += harness_rounds(10) < 10 ? 3 : 1) {
        struct array narrow[] = {
            array_random(i % 2 ? DTYPE_I8 : DTYPE_U8, SHAPE(131, i % 4 < 2 ? 256 : 301, 3)),
            array_random(DTYPE_F32, SHAPE(200))};
        struct array wide[] = {run_step(&narrow[0], "map dtype=i16 expr=x"), narrow[1]};
        assert_true(has_table(narrow, 2, steps[i / 2]) && !has_table(wide, 2, steps[i / 2]));
        struct array result = run_on(narrow, 2, "%s", steps[i / 2]),
                     expected = run_on(wide, 2, "%s", steps[i / 2]);
        assert_true(array_same_shape(&result.type, &expected.type) &&
                    result.type.dtype == expected.type.dtype);
        if (memcmp(result.data, expected.data, array_bytes(&result.type)) != 0)
            fail_msg("%s differs with a table", steps[i / 2]);
        array_free(&narrow[0]), array_free(&narrow[1]), array_free(&wide[0]), array_free(&result),
            array_free(&expected);
    }
}

static void test_refusals(void **state)
{
    (void)state;
    static const char *const errors[][2] = {
        {"x[0]", "column 1: x has the shape [2,3], so it takes 2 indices, not 1"},
        {"1 + x[0, -1]", "column 5: x has the index -1"},
        {"x[0, i1 / 2]", "an index of x is a float"},
        {"y[0]", "an empty array cannot be indexed"},
        {"x[0, 1", "column 7: the expression ends where an operator, ',' or ']'"},
        {"x[0, 0][0]", "column 8: found '['"},
        {"[]", "column 2: found ']'"},
        {"[1, n, 3]", "item 2 of the list is not a plain number"},
        {"[1, 2 + 3, 4]", "item 2 of the list is not a plain number"},
        {"[1, 2][0, 0]", "a list takes 1 index, not 2"},
        {"x + [1, 2]", "column 5: the list has the shape [2] but x has [2,3]"},
        {"i2", "i2 needs 3 axes, and the shape is [2,3]"},
        {"y + row", "column 5: row needs an image"},
        {"i8", "'i8' is unknown"},
    };
    struct array in[] = {{.type = {DTYPE_U8, 2, {2, 3}}}, {.type = {DTYPE_U8, 1, {0}}}};
    for (size_t i = 0; i < COUNT(errors); i++) {
        char text[80];
        snprintf(text, sizeof text, "map expr=%s", errors[i][0]);
        assert_refused(in, 2, text, errors[i][1]);
    }
    assert_refused(in, 2, "map shape=3 expr=x", "x has the shape [2,3] but the result has [3]");
}

int main(int argc, char **argv)
{
    array_cases_start(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_index_leaves_its_array),
        cmocka_unit_test(test_stencils_and_broadcasts),
        cmocka_unit_test(test_a_table_changes_no_bit),
        cmocka_unit_test(test_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
