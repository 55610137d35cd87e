#include "tests/unit/array_cases.h"

#include <stdio.h>

static const char *const names[MAX_INPUTS] = {"src", "y", "z", "w"};

/* Of arrays [outer, length, inner], along the middle axis. */
static struct array concatenated(const struct array *inputs, const int *picked, int count)
{
    struct array_type type = inputs[0].type;
    type.shape[1] = 0;
    for (int i = 0; i < count; i++)
        type.shape[1] += inputs[picked[i]].type.shape[1];
    struct array joined = array_new(type.dtype, 3, type.shape);
    char *to = joined.data;
    for (uint64_t row = 0; row < type.shape[0]; row++) {
        for (int i = 0; i < count; i++) {
            size_t bytes = array_bytes(&inputs[picked[i]].type) / type.shape[0];
            to = mempcpy(to, (char *)inputs[picked[i]].data + row * bytes, bytes);
        }
    }
    return joined;
}

static void test_random_joins(void **state)
{
    (void)state;
    static const uint64_t sizes[] = {1, 1, 1, 2, 3, 5, 16, 17, 100, 1031};
    static const enum dtype dtypes[] = {DTYPE_U8, DTYPE_U8, DTYPE_I16, DTYPE_U32, DTYPE_I64};
    for (int round = 0; round < harness_rounds(300); round++) {
        bool stacks = round % 2;
        uint64_t outer = sizes[random_below(10)], inner = sizes[random_below(outer > 100 ? 7 : 10)];
        struct array inputs[MAX_INPUTS];
        for (int i = 0; i < MAX_INPUTS; i++)
            inputs[i] = array_random(dtypes[round % 5], SHAPE(outer, stacks ? 1 : random_below(5), inner));

        int picked[16], count = 1 + (int)random_below(round % 3 ? 4 : 16);
        char list[80], *end = list;
        for (int i = 0; i < count; i++)
            end += sprintf(end, "%s%s", i ? "," : "", names[picked[i] = (int)random_below(MAX_INPUTS)]);
        struct array expected = concatenated(inputs, picked, count);
        for (int i = 0; i < MAX_INPUTS && stacks; i++)
            inputs[i].type = (struct array_type){inputs[i].type.dtype, 2, {outer, inner}};

        struct array result = run_on(inputs, MAX_INPUTS, "%s axis=%d arrays=%s", stacks ? "stack" : "concat",
                                     round % 4 < 2 ? 1 : -2, list);
        assert_arrays_equal(&result, &expected, list);
        array_free(&result), array_free(&expected);
        for (int i = 0; i < MAX_INPUTS; i++)
            array_free(&inputs[i]);
    }
}

static void test_refusals(void **state)
{
    (void)state;
    struct array in[] = {{.type = {DTYPE_U8, 2, {2, 3}}},
                         {.type = {DTYPE_U8, 2, {2, 4}}},
                         {.type = {DTYPE_F32, 2, {2, 3}}},
                         {.type = {.dtype = DTYPE_U8}}};
    assert_refused(in, 4, "stack arrays=x,y", "y has the shape [2,4] but x has [2,3]; they must be equal");
    assert_refused(in, 4, "concat arrays=x,y", "must be equal except along the axis");
    assert_refused(in, 4, "concat arrays=x,z", "z is f32 but x is u8");
    assert_refused(in, 4, "concat axis=2 arrays=x,y", "axis is 2; the shape [2,3] takes -2 to 1");
    assert_refused(in, 4, "concat arrays=w,w", "use stack");
    assert_refused(in, 2, "stack arrays=x,z", "arrays: z needs a job with 3 inputs");
    assert_refused(in, 1, "stack arrays=x,q", "arrays: 'q' is unknown");
    assert_refused(in, 1, "stack arrays=x,x,x,x,x,x,x,x,x,x,x,x,x,x,x,x,x", "a list of 1 to 16");
}

int main(int argc, char **argv)
{
    array_cases_start(argc, argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_random_joins), cmocka_unit_test(test_refusals)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
