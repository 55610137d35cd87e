/* libgpujob against the daemon at argv[1]. When this program prints "restart", its parent restarts the daemon
 * and answers with a line. */
#include "tests/library/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *path;
static struct gpujob *gpu;

static int set_up(void **state)
{
    (void)state;
    succeeds(gpujob_connect(&gpu, path, 0, &err));
    gpujob_set_timeout(gpu, PATIENCE_MS);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    gpujob_close(gpu);
    return 0;
}

static void fill(uint8_t *data, size_t size, unsigned seed)
{
    for (size_t i = 0; i < size; i++)
        data[i] = (uint8_t)(i * 7 + i / 251 + seed);
}

static uint8_t *pattern(size_t size, unsigned seed)
{
    uint8_t *data = malloc(size + 1);
    assert_non_null(data);
    fill(data, size, seed);
    return data;
}

static void assert_pattern(const void *data, size_t size, unsigned seed)
{
    uint8_t *expected = pattern(size, seed);
    assert_int_equal(memcmp(data, expected, size), 0);
    free(expected);
}

/* Runs a job and frees it. */
static int run_once(struct gpujob_job *job, struct gpujob_reply **reply)
{
    int code = gpujob_run(gpu, job, reply, &err);
    gpujob_job_free(job);
    return code;
}

static uint64_t upload(const char *name)
{
    struct gpujob_reply *reply;
    struct gpujob_job *job = job_on_bytes("abc", 3);
    gpujob_job_output_buffer(job, name);
    succeeds(run_once(job, &reply));
    uint64_t buffer = reply->buffer;
    gpujob_reply_free(reply);
    return buffer;
}

/* 0 if the buffer holds what `upload` put there. */
static int check_buffer(uint64_t buffer, const char *name)
{
    char bytes[4] = "";
    struct gpujob_job *job = gpujob_job_new();
    if (name)
        gpujob_job_input_named(job, name);
    else
        gpujob_job_input_buffer(job, buffer);
    gpujob_job_output(job, bytes, 3);
    int code = run_once(job, NULL);
    return code ? code : -(strcmp(bytes, "abc") != 0);
}

static void arrays_of_any_size_go_there_and_back(void **state)
{
    (void)state;
    const size_t sizes[] = {0, 1, 65536, 65537, 3000000, 70000, (65 << 20) + 1};
    for (unsigned i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        struct gpujob_reply *reply;
        uint8_t *in = pattern(sizes[i], i), *out = calloc(1, sizes[i] + 1);
        struct gpujob_job *job = job_on_bytes(in, sizes[i]);
        if (sizes[i] < 64 << 20) {
            succeeds(gpujob_run(gpu, job, &reply, &err));
            assert_int_equal(reply->size, sizes[i]);
            assert_int_equal(memcmp(reply->data, in, sizes[i]), 0);
            gpujob_reply_free(reply);
        }
        gpujob_job_output(job, out, sizes[i]);
        succeeds(run_once(job, &reply));
        assert_ptr_equal(reply->data, out);
        assert_int_equal(memcmp(out, in, sizes[i]), 0);
        gpujob_reply_free(reply);
        free(in);
        free(out);
    }
}

static void small_output_is_refused_untouched(void **state)
{
    (void)state;
    for (size_t size = 100; size <= 100000; size *= 1000) {
        uint8_t *in = pattern(size, 1), *out = pattern(size, 2);
        struct gpujob_job *job = job_on_bytes(in, size);
        gpujob_job_output(job, out, size - 1);
        fails_with(run_once(job, NULL), GPUJOB_TOO_LARGE, "room for");
        assert_pattern(out, size, 2);
        free(in);
        free(out);
    }
}

static void small_window_on_shared_memory_is_refused_untouched(void **state)
{
    (void)state;
    enum { SIZE = 4096 };
    uint8_t *in = pattern(SIZE, 1), *before = pattern(SIZE, 2);
    void *shared;
    succeeds(gpujob_shared_alloc(gpu, SIZE, &shared, &err));
    memcpy(shared, before, SIZE);
    struct gpujob_job *job = job_on_bytes(in, SIZE);
    gpujob_job_output(job, shared, SIZE / 2);
    fails_with(run_once(job, NULL), GPUJOB_TOO_LARGE, "room for");
    assert_pattern(shared, SIZE, 2);
    gpujob_shared_free(gpu, shared);
    free(in);
    free(before);
}

static void reply_holds_type_value_and_times(void **state)
{
    (void)state;
    enum { COUNT = 100000 };
    uint8_t *x = pattern(COUNT, 1), *y = pattern(COUNT, 2);
    int64_t dot = 0;
    for (int i = 0; i < COUNT; i++)
        dot += x[i] * y[i];
    struct gpujob_type type = vector_of(GPUJOB_U8, COUNT);
    struct gpujob_job *job = job_on_bytes(x, COUNT);
    gpujob_job_input(job, &type, y);
    gpujob_params_string(gpujob_job_step(job, "reduce"), "expr", "x*y");
    gpujob_params_string(gpujob_job_options(job), "label", "dot");
    struct gpujob_reply *reply;
    succeeds(run_once(job, &reply));
    assert_int_equal(reply->type.dtype, GPUJOB_I64);
    assert_int_equal(reply->type.rank, 0);
    assert_int_equal(gpujob_value_int(reply->value), dot);
    assert_int_equal((uintptr_t)reply->data % 8, 0);
    assert_int_equal(*(const int64_t *)reply->data, dot);
    assert_true(reply->job > 0 && reply->times.total_us > 0 &&
                reply->times.total_us >= reply->times.queue_us);
    gpujob_reply_free(reply);
    free(x);
    free(y);
}

static void plan_needs_no_data_and_shows_the_daemons_errors(void **state)
{
    (void)state;
    struct gpujob_type type = {GPUJOB_U16, 3, {40000, 50000, 3}};
    struct gpujob_job *job = gpujob_job_new();
    gpujob_job_input(job, &type, NULL);
    struct gpujob_params *step = gpujob_job_step(job, "greyscale");
    gpujob_params_list(step, "weights");
    for (int i = 0; i < 3; i++)
        gpujob_params_float(step, NULL, 0.25);
    gpujob_params_end(step);
    succeeds(gpujob_plan(gpu, job, &type, &err));
    assert_int_equal(type.rank, 2);
    assert_int_equal(gpujob_type_bytes(&type), 4000000000);
    gpujob_params_int(gpujob_job_step(job, "blur"), "radius", -3);
    fails_with(gpujob_plan(gpu, job, &type, &err), GPUJOB_BAD_OP, "-3");
    assert_string_equal(err.name, "bad_op");
    gpujob_job_free(job);
}

static void parameter_that_is_set_again_keeps_the_last(void **state)
{
    (void)state;
    struct gpujob_reply *reply;
    struct gpujob_job *job = job_on_bytes("\1\2\3", 3);
    struct gpujob_params *step = gpujob_job_step(job, "reduce");
    gpujob_params_list(step, "fn");
    gpujob_params_string(step, NULL, "expr");
    gpujob_params_end(step);
    gpujob_params_string(step, "expr", "x * 10");
    const char *const functions[] = {"sum", "max", NULL, "argmax"};
    const int results[] = {60, 30, 30, 2};
    for (int i = 0; i < 4; i++) {
        gpujob_params_string(step, "fn", functions[i]);
        gpujob_params_int(gpujob_job_options(job), "deadline_ms", PATIENCE_MS + i);
        succeeds(gpujob_run(gpu, job, &reply, &err));
        assert_int_equal(gpujob_value_int(reply->value), results[i]);
        gpujob_reply_free(reply);
    }
    gpujob_job_free(job);
}

static void each_nested_map_has_keys_of_its_own(void **state)
{
    (void)state;
    struct gpujob_reply *reply;
    struct gpujob_params *params = gpujob_params_new();
    gpujob_params_list(params, "in");
    for (int input = 0; input < 2; input++) {
        gpujob_params_map(params, NULL);
        gpujob_params_string(params, "dtype", "f64");
        gpujob_params_list(params, "shape");
        gpujob_params_end(params);
        gpujob_params_string(params, "dtype", input ? "u8" : "i16");
        gpujob_params_end(params);
    }
    gpujob_params_end(params);
    succeeds(gpujob_call(gpu, "plan", params, &reply, &err));
    assert_int_equal(reply->type.dtype, GPUJOB_I16);
    gpujob_reply_free(reply);
    gpujob_params_free(params);
}

static void graph_has_names_lists_and_halves(void **state)
{
    (void)state;
    const uint16_t f16[] = {0x3c00, 0x4000, 0x4200, 0x4400}; /* 1, 2, 3, 4 */
    struct gpujob_job *job = gpujob_job_new();
    gpujob_job_input(job, &(struct gpujob_type){GPUJOB_F16, 2, {2, 2}}, f16);
    struct gpujob_params *step = gpujob_job_step(job, "transpose");
    gpujob_params_string(step, "as", "turned");
    gpujob_params_list(step, "axes");
    gpujob_params_int(step, NULL, 1);
    gpujob_params_int(step, NULL, 0);
    gpujob_params_end(step);
    for (int i = 0; i < 62; i++)
        gpujob_params_string(gpujob_job_step(job, "map"), "expr", "x + 1");
    step = gpujob_job_step(job, "map");
    gpujob_params_string(step, "of", "src");
    gpujob_params_string(step, "expr", "x - turned");
    gpujob_params_string(step, "dtype", gpujob_dtype_name(GPUJOB_BF16));

    struct gpujob_reply *reply;
    succeeds(run_once(job, &reply));
    const uint16_t bf16[] = {0, 0xbf80, 0x3f80, 0}; /* 0, -1, 1, 0 */
    assert_int_equal(reply->type.dtype, GPUJOB_BF16);
    assert_int_equal(gpujob_type_bytes(&reply->type), sizeof bf16);
    assert_memory_equal(reply->data, bf16, sizeof bf16);
    gpujob_reply_free(reply);
}

static void kernel_is_nested_lists(void **state)
{
    (void)state;
    const float impulse[2][3] = {{0, 1, 0}, {0, 0, 0}}, weights[2][3] = {{1, 2, 3}, {4, 5, 6.5f}};
    struct gpujob_job *job = gpujob_job_new();
    gpujob_job_input(job, &(struct gpujob_type){GPUJOB_F32, 2, {2, 3}}, impulse);
    struct gpujob_params *step = gpujob_job_step(job, "convolve");
    gpujob_params_list(step, "kernel");
    for (int row = 0; row < 2; row++) {
        gpujob_params_list(step, NULL);
        for (int column = 0; column < 3; column++)
            gpujob_params_float(step, NULL, weights[row][column]);
        gpujob_params_end(step);
    }
    gpujob_params_end(step);
    gpujob_params_string(step, "border", "wrap");

    struct gpujob_reply *reply;
    succeeds(run_once(job, &reply));
    const float *result = reply->data;
    for (int i = 0; i < 6; i++)
        assert_true(result[i] == weights[1 - i / 3][i % 3]);
    gpujob_reply_free(reply);
}

static void buffers_are_kept_listed_and_freed(void **state)
{
    (void)state;
    uint64_t buffer = upload(NULL);
    assert_int_equal(upload("kept"), 0);
    succeeds(check_buffer(buffer, NULL) || check_buffer(0, "kept"));
    struct gpujob_reply *reply;
    succeeds(gpujob_call(gpu, "buffers", NULL, &reply, &err));
    assert_int_equal(gpujob_value_count(reply->result), 2);
    assert_int_equal(gpujob_value_uint(gpujob_value_get(gpujob_value_at(reply->result, 1), "bytes")), 3);
    gpujob_reply_free(reply);
    succeeds(gpujob_free_buffer(gpu, buffer, &err) || gpujob_free_named(gpu, "kept", &err));
    assert_int_equal(check_buffer(buffer, NULL), GPUJOB_NOT_FOUND);
    fails_with(check_buffer(0, "kept"), GPUJOB_NOT_FOUND, "kept");
}

static void file_is_read_and_written_as_a_region(void **state)
{
    (void)state;
    FILE *file = tmpfile();
    uint64_t region;
    assert_int_equal(pwrite(fileno(file), "..abc", 5, 0), 5);
    succeeds(gpujob_attach(gpu, fileno(file), &region, &err));
    struct gpujob_type type = vector_of(GPUJOB_U8, 3);
    struct gpujob_job *job = gpujob_job_new();
    gpujob_job_input_region(job, &type, region, 2);
    gpujob_job_output_region(job, region, 5);
    succeeds(gpujob_run(gpu, job, NULL, &err));
    char text[10] = "";
    assert_int_equal(pread(fileno(file), text, 9, 0), 8);
    assert_string_equal(text, "..abcabc");
    succeeds(gpujob_detach(gpu, region, &err));
    assert_int_equal(run_once(job, NULL), GPUJOB_NOT_FOUND);
    fclose(file);
}

/* Copies the first 1,000 bytes of shared memory to an odd place in it. */
static void copy_within(uint8_t *shared, unsigned seed)
{
    fill(shared, 1000, seed);
    struct gpujob_job *job = job_on_bytes(shared, 1000);
    struct gpujob_reply *reply;
    gpujob_job_output(job, shared + 2001, 1000);
    succeeds(run_once(job, &reply));
    assert_null(gpujob_value_get(reply->result, "data"));
    assert_pattern(shared + 2001, 1000, seed);
    gpujob_reply_free(reply);
}

/* More requests and replies than both sockets hold, with sizes on both sides of staging. */
static void deep_pipeline_keeps_each_result_apart(void **state)
{
    (void)state;
    enum { JOBS = 600 };
    uint32_t requests[JOBS];
    for (unsigned i = 0; i < JOBS; i++) {
        size_t size = i % 10 ? 20000 : 70000 + i;
        uint8_t *in = pattern(size, i);
        struct gpujob_job *job = job_on_bytes(in, size);
        succeeds(gpujob_submit(gpu, job, i % 2 ? GPUJOB_MORE : 0, &requests[i], &err));
        gpujob_job_free(job);
        free(in);
    }
    succeeds(gpujob_flush(gpu, &err));
    assert_int_equal(gpujob_pending(gpu), JOBS);
    for (unsigned i = JOBS; i-- > 0;) {
        struct gpujob_reply *reply;
        succeeds(gpujob_wait(gpu, requests[i], PATIENCE_MS, &reply, &err));
        assert_int_equal(reply->size, i % 10 ? 20000 : 70000 + i);
        assert_pattern(reply->data, reply->size, i);
        gpujob_reply_free(reply);
    }
    fails_with(gpujob_wait(gpu, requests[0], -1, NULL, &err), GPUJOB_NOT_FOUND, "not pending");
}

static void queued_job_can_be_cancelled(void **state)
{
    (void)state;
    enum { SIDE = 1024, JOBS = 40 };
    void *image;
    succeeds(gpujob_shared_alloc(gpu, sizeof(double) * SIDE * SIDE, &image, &err));
    struct gpujob_job *job = gpujob_job_new();
    gpujob_job_input(job, &(struct gpujob_type){GPUJOB_F64, 2, {SIDE, SIDE}}, image);
    gpujob_params_float(gpujob_job_step(job, "blur"), "sigma", 16);
    gpujob_job_output_buffer(job, NULL);
    uint32_t last = 0;
    for (int i = 0; i < JOBS; i++)
        succeeds(gpujob_submit(gpu, job, GPUJOB_MORE, &last, &err));
    gpujob_job_free(job);
    bool cancelled; /* the request goes in the same write as the jobs */
    succeeds(gpujob_cancel(gpu, last, &cancelled, &err));
    assert_true(cancelled);
    assert_int_equal(gpujob_wait(gpu, last, PATIENCE_MS, NULL, &err), GPUJOB_CANCELLED);
    succeeds(gpujob_cancel(gpu, last, &cancelled, &err));
    assert_false(cancelled);
}

static void forked_child_gets_its_own_connection(void **state)
{
    (void)state;
    uint64_t buffer = upload(NULL);
    uint32_t request;
    struct gpujob_job *job = job_on_bytes("abc", 3);
    succeeds(gpujob_submit(gpu, job, GPUJOB_MORE, &request, &err));
    gpujob_job_free(job);
    pid_t child = fork();
    if (child == 0) {
        bool right = gpujob_pending(gpu) == 0 && check_buffer(buffer, NULL) == GPUJOB_NOT_FOUND &&
                     check_buffer(upload(NULL), NULL) == 0;
        gpujob_close(gpu);
        _exit(!right);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    succeeds(gpujob_wait(gpu, request, PATIENCE_MS, NULL, &err));
    succeeds(check_buffer(buffer, NULL));
}

static void restart_loses_buffers_but_not_shared_memory(void **state)
{
    int fd = -1;
    void *shared;
    uint64_t buffer = upload(NULL);
    succeeds(gpujob_shared_alloc(gpu, 4000, &shared, &err) || gpujob_event_fd(gpu, &fd, &err));
    copy_within(shared, 1);
    small_output_is_refused_untouched(state); /* leaves a staging block */

    puts("restart");
    fflush(stdout);
    assert_int_equal(getchar(), '\n');

    assert_int_equal(check_buffer(buffer, NULL), GPUJOB_NOT_FOUND);
    copy_within(shared, 2);
    gpujob_shared_free(gpu, shared);
    small_output_is_refused_untouched(state);
    uint32_t request;
    struct gpujob_job *job = job_on_bytes("abc", 3);
    succeeds(gpujob_submit(gpu, job, 0, &request, &err));
    gpujob_job_free(job);
    do
        assert_true(becomes_readable(fd, PATIENCE_MS));
    while (gpujob_wait(gpu, request, 0, NULL, &err) == GPUJOB_TIMEOUT);
    assert_int_equal(gpujob_pending(gpu), 0);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    path = argv[1];
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(arrays_of_any_size_go_there_and_back),
        TEST(small_output_is_refused_untouched),
        TEST(small_window_on_shared_memory_is_refused_untouched),
        TEST(reply_holds_type_value_and_times),
        TEST(plan_needs_no_data_and_shows_the_daemons_errors),
        TEST(parameter_that_is_set_again_keeps_the_last),
        TEST(each_nested_map_has_keys_of_its_own),
        TEST(kernel_is_nested_lists),
        TEST(graph_has_names_lists_and_halves),
        TEST(buffers_are_kept_listed_and_freed),
        TEST(file_is_read_and_written_as_a_region),
        TEST(deep_pipeline_keeps_each_result_apart),
        TEST(forked_child_gets_its_own_connection),
        TEST(restart_loses_buffers_but_not_shared_memory),
        TEST(queued_job_can_be_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
