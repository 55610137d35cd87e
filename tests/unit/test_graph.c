/* What the planner makes of a job: which steps run, and where its values lie. Nothing is run. */
#include "tests/unit/harness.h"

#include <stdio.h>

enum { SIDE = 1024, PIXELS = SIDE * SIDE };

static const struct array image = {.type = {DTYPE_U8, 3, {SIDE, SIDE, 4}}};

static struct graph plan_on(const struct array *x, const char *text)
{
    struct graph graph;
    struct error err;
    if (plan_steps(&graph, x, 1, text, &err))
        fail_msg("%s: %s", text, err.message);
    return graph;
}

static void test_which_steps_run(void **state)
{
    (void)state;
    static const struct {
        const char *steps;
        size_t left;
    } jobs[] = {
        {"map expr=x*2;map expr=x+1;map expr=sqrt(x);reduce", 1},
        {"slice index=3:, ::-1, :3;map dtype=f16 expr=x/255 - [1,2,3];transpose axes=2,0,1;reshape "
         "shape=3,-1",
         1},
        {"reshape shape=64,16,64,16,4;transpose axes=0,2,1,3,4;reshape shape=4096,-1;map expr=x - i1", 1},
        {"slice as=red index=..., 0;slice of=src index=..., 1;find expr=x > red", 1},
        {"blur;reshape shape=-1;scan fn=max;reshape shape=2,-1", 2},
        {"blur as=unused;map of=src expr=x+1", 1},
        {"map expr=x", 1},
        {"slice index=:0;blur", 0},
        /* These would be slower fused. */
        {"map expr=sin(x);map expr=x[row-1, col, ch] + x", 2},
        {"map as=costly expr=sin(x);reduce fn=mean;map expr=costly - x", 3},
        {"transpose axes=1,0,2;reduce axis=0", 2},
    };
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        struct graph graph = plan_on(&image, jobs[i].steps);
        if (graph.step_count != jobs[i].left)
            fail_msg("%s runs %zu steps", jobs[i].steps, graph.step_count);
        graph_release(&graph);
    }
}

static bool is_alive(const struct graph *graph, unsigned value, size_t time)
{
    bool is_made = value < graph->input_count, is_needed = value == graph->result_value;
    for (size_t i = 0; i < graph->step_count; i++) {
        is_made |= i <= time && graph->steps[i].result_value == value;
        is_needed |= i >= time && graph->steps[i].reads & value_set_of(value);
    }
    return is_made && is_needed;
}

/* Fails the test if any two overlap. */
static uint64_t bytes_alive(const struct graph *graph, size_t time)
{
    uint64_t starts[MAX_JOB_VALUES + 1] = {graph->steps[time].scratch_offset}, total = 0;
    uint64_t sizes[MAX_JOB_VALUES + 1] = {device_align(graph->steps[time].scratch_bytes)};
    size_t count = 1;
    for (unsigned value = 0; value < graph->value_count; value++) {
        starts[count] = graph->values[value].offset;
        sizes[count] = device_align(array_bytes(&graph->values[value].type));
        count += is_alive(graph, value, time);
    }
    for (size_t a = 0; a < count; total += sizes[a++]) {
        assert_true(starts[a] % DEVICE_ALIGNMENT == 0 && starts[a] + sizes[a] <= graph->arena_bytes);
        for (size_t b = 0; b < a && sizes[a] > 0; b++)
            assert_true(sizes[b] == 0 || starts[a] + sizes[a] <= starts[b] ||
                        starts[b] + sizes[b] <= starts[a]);
    }
    return total;
}

static void test_memory_is_that_of_the_values_alive_at_once(void **state)
{
    (void)state;
    static const char *const steps[] = {"map dtype=u8 expr=sin(x)",  "map dtype=f64 expr=cos(x)",
                                        "map dtype=i16 expr=exp(x)", "scan fn=max axis=0",
                                        "ansv axis=1 result=value",  "transpose axes=1,0,2"};
    for (int round = 0; round < 400; round++) {
        bool is_chain = round % 2;
        char text[4096], *end = text;
        int count = 1 + (int)random_below(MAX_STEPS);
        for (int i = 0; i < count; i++) {
            const char *step = steps[random_below(sizeof steps / sizeof *steps)];
            int op_size = (int)strcspn(step, " ");
            if (!is_chain && i > 0 && random_below(4) == 0)
                end += sprintf(end, ";map as=v%d expr=sin(x) + v%d", i, (int)random_below(i));
            else
                end += sprintf(end, "%s%.*s as=v%d%s", i ? ";" : "", op_size, step, i, step + op_size);
        }
        struct graph graph = plan_on(&image, text);
        uint64_t peak = 0;
        for (size_t time = 0; time < graph.step_count; time++)
            peak = larger(peak, bytes_alive(&graph, time));
        /* Values that outlast others can leave gaps. */
        assert_in_range(graph.arena_bytes, peak, is_chain ? peak : peak + peak / 2);
        graph_release(&graph);
    }
}

static void test_a_fused_value_still_counts_as_large(void **state)
{
    (void)state;
    struct graph graph = plan_on(&image, "map shape=1000000,1000000 expr=i;find");
    assert_int_equal(graph.largest_bytes, UINT64_C(8000000000000));
    graph_release(&graph);
    graph = plan_on(&image, "reshape as=down shape=-1,1;reshape shape=-1;find expr=x > down");
    assert_int_equal(graph.largest_bytes, UINT64_C(16) * PIXELS * PIXELS);
    graph_release(&graph);
}

static void test_names(void **state)
{
    (void)state;
    assert_refused(&image, 1, "blur as=a;blur as=a",
                   "step 2: blur: as is \"a\", which step 1 has given already");
    assert_refused(&image, 1, "blur as=a;blur of=b",
                   "step 2: blur: of: 'b' is unknown; the arrays so far are x, src, a");
    assert_refused(&image, 1, "map as=a expr=a", "'a' is unknown");
    assert_refused(&image, 1, "blur as=A", "as is \"A\"; it must be a lower-case letter");
    assert_refused(&image, 1, "blur as=a2345678901234567", "it must be a lower-case letter");
    assert_refused(&image, 1, "blur as=isnan", "has a meaning in expressions");
    assert_refused(&image, 1, "blur as=w", "has a meaning in expressions");
    assert_refused(&image, 1, "map dtype=f16 expr=x;scan", "step 2: scan: the input's dtype is f16");

    struct graph graph = plan_on(&image, "reduce as=n;reduce of=src as=tan fn=mean;map expr=n * tan");
    assert_true(graph_result(&graph)->rank == 0 && graph_result(&graph)->dtype == DTYPE_F64);
    graph_release(&graph);
}

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    harness_use(BACKEND_CUDA); /* whose steps have the most scratch */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_which_steps_run),
        cmocka_unit_test(test_memory_is_that_of_the_values_alive_at_once),
        cmocka_unit_test(test_a_fused_value_still_counts_as_large),
        cmocka_unit_test(test_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
