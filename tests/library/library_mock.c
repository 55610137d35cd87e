/* libgpujob against a listener of the test's own, for what a real daemon cannot be made to do on cue. */
#include "protocol/address.h"
#include "tests/library/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char folder[] = "/tmp/gpujob-mock-XXXXXX";
static struct sockaddr_un address;
static int listener, peer;
static struct gpujob *gpu;
static struct gpujob_job *job;

static int set_up(void **state)
{
    (void)state;
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 4), 0);
    succeeds(gpujob_connect(&gpu, address.sun_path, 0, &err));
    peer = accept(listener, NULL, NULL);
    job = job_on_bytes("abc", 3);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    gpujob_job_free(job);
    gpujob_close(gpu);
    close(peer);
    close(listener);
    return unlink(address.sun_path);
}

#define answer(literal) assert_int_equal(write(peer, literal, sizeof literal - 1), sizeof literal - 1)

static uint32_t submit(unsigned flags)
{
    uint32_t request;
    succeeds(gpujob_submit(gpu, job, flags, &request, &err));
    return request;
}

/* How often `word` occurs in what the library has sent since the last call. */
static int count_sent(const char *word)
{
    static char sent[1 << 16];
    ssize_t size = recv(peer, sent, sizeof sent, MSG_DONTWAIT);
    int count = 0;
    for (ssize_t i = 0; i + (ssize_t)strlen(word) <= size; i++)
        count += memcmp(sent + i, word, strlen(word)) == 0;
    return count;
}

static void refusal_is_shown_even_if_the_write_fails(void **state)
{
    (void)state;
    uint32_t request = submit(GPUJOB_MORE);
    answer("\x94\x01\x00\x92\x00\xbbno_memory: too many clients\xc0");
    shutdown(peer, SHUT_RDWR);
    fails_with(gpujob_wait(gpu, request, -1, NULL, &err), GPUJOB_NO_MEMORY, "too many clients");
}

static void unknown_code_goes_by_its_kind(void **state)
{
    (void)state;
    submit(0);
    submit(0);
    answer("\x94\x01\x02\x92\x01\xabtoo_odd: no\xc0"
           "\x94\x01\x01\x92\x00\xabtoo_hot: no\xc0");
    fails_with(gpujob_wait(gpu, GPUJOB_ANY, -1, NULL, &err), GPUJOB_BAD_REQUEST, "no");
    assert_string_equal(err.name, "too_odd");
    assert_int_equal(err.request, 2);
    fails_with(gpujob_wait(gpu, GPUJOB_ANY, -1, NULL, &err), GPUJOB_INTERNAL, "no");
    assert_int_equal(err.request, 1);
    fails_with(gpujob_wait(gpu, GPUJOB_ANY, -1, NULL, &err), GPUJOB_NOT_FOUND, "no request");
    assert_int_equal(err.request, 0);
}

static void reply_may_trickle_and_holds_every_kind(void **state)
{
    (void)state;
    uint32_t request = submit(0);
    const char message[] = "\x94\x01\x01\xc0\x82\xa1k\x96\xc3\xfe\xca\x3f\xc0\x00\x00\xa0\xc0\xa2hi\xa1n\xc0";
    struct gpujob_reply *reply;
    for (size_t i = 0; i < sizeof message - 1; i++) {
        fails_with(gpujob_wait(gpu, request, 0, &reply, &err), GPUJOB_TIMEOUT, "0 ms");
        assert_int_equal(write(peer, &message[i], 1), 1);
    }
    succeeds(gpujob_wait(gpu, request, 0, &reply, &err));
    const struct gpujob_value *list = gpujob_value_get(reply->result, "k");
    assert_int_equal(gpujob_value_count(list), 6);
    assert_true(gpujob_value_bool(gpujob_value_at(list, 0)));
    assert_int_equal(gpujob_value_int(gpujob_value_at(list, 1)), -2);
    assert_int_equal(gpujob_value_uint(gpujob_value_at(list, 1)), 0);
    assert_true(gpujob_value_float(gpujob_value_at(list, 2)) == 1.5);
    assert_string_equal(gpujob_value_string(gpujob_value_at(list, 3)), "");
    assert_int_equal(gpujob_value_kind(gpujob_value_at(list, 4)), GPUJOB_NIL);
    assert_string_equal(gpujob_value_string(gpujob_value_at(list, 5)), "hi");
    assert_null(gpujob_value_at(gpujob_value_at(list, 5), 0));
    assert_null(gpujob_value_at(list, 6));
    assert_string_equal(gpujob_value_key(reply->result, 1), "n");
    assert_null(gpujob_value_get(reply->result, "n"));
    gpujob_reply_free(reply);
}

static void other_protocol_is_an_error(void **state)
{
    (void)state;
    uint32_t request = submit(0);
    answer("HTTP/1.1 400 Bad Request\r\n");
    fails_with(gpujob_wait(gpu, request, -1, NULL, &err), GPUJOB_IO, "is it gpujobd?");
}

static void held_requests_go_out_together(void **state)
{
    (void)state;
    submit(GPUJOB_MORE);
    submit(GPUJOB_MORE);
    assert_int_equal(count_sent("submit"), 0);
    submit(0);
    assert_int_equal(count_sent("submit"), 3);
    assert_int_equal(gpujob_pending(gpu), 3);
}

static void timeout_cancels_and_frees_what_comes_late(void **state)
{
    (void)state;
    gpujob_set_timeout(gpu, 1);
    fails_with(gpujob_run(gpu, job, NULL, &err), GPUJOB_TIMEOUT, "1 ms");
    assert_string_equal(err.name, "timeout");
    assert_int_equal(count_sent("cancel"), 1);
    answer("\x94\x01\x01\xc0\x83\xa5"
           "dtype\xa2u8\xa5shape\x90\xa6"
           "buffer\x07");
    fails_with(gpujob_wait(gpu, GPUJOB_ANY, 0, NULL, &err), GPUJOB_NOT_FOUND, "no request");
    assert_int_equal(count_sent("free"), 1);
}

static void full_socket_blocks_no_submission(void **state)
{
    (void)state;
    int fd;
    for (int i = 0; i < 20000; i++)
        submit(GPUJOB_MORE);
    succeeds(gpujob_event_fd(gpu, &fd, &err));
    gpujob_set_timeout(gpu, 1);
    fails_with(gpujob_flush(gpu, &err), GPUJOB_TIMEOUT, "has not read");
    assert_false(becomes_readable(fd, 0));
    while (count_sent("submit") > 0)
        continue;
    assert_true(becomes_readable(fd, 0));
}

static void event_fd_shows_replies_that_were_read_already(void **state)
{
    (void)state;
    int fd;
    succeeds(gpujob_event_fd(gpu, &fd, &err));
    submit(0);
    uint32_t second = submit(0);
    assert_false(becomes_readable(fd, 0));
    answer("\x94\x01\x01\xc0\x80\x94\x01\x02\xc0\x80");
    succeeds(gpujob_wait(gpu, second, -1, NULL, &err));
    assert_true(becomes_readable(fd, 0));
    succeeds(gpujob_wait(gpu, GPUJOB_ANY, 0, NULL, &err));
    assert_false(becomes_readable(fd, 0));

    shutdown(peer, SHUT_RDWR);
    assert_true(becomes_readable(fd, 0));
    assert_int_equal(gpujob_wait(gpu, GPUJOB_ANY, 0, NULL, NULL), GPUJOB_NOT_FOUND);
    assert_false(becomes_readable(fd, 0));
}

static void lost_daemon_fails_every_pending_request(void **state)
{
    (void)state;
    uint32_t first = submit(0), second = submit(GPUJOB_MORE);
    shutdown(peer, SHUT_RDWR);
    fails_with(gpujob_wait(gpu, second, -1, NULL, &err), GPUJOB_NO_DAEMON, address.sun_path);
    fails_with(gpujob_wait(gpu, first, -1, NULL, &err), GPUJOB_NO_DAEMON, "closed");
    assert_int_equal(err.request, first);
}

static void mistakes_in_building_are_reported_when_sent(void **state)
{
    (void)state;
    gpujob_job_input(job, &(struct gpujob_type){GPUJOB_U8, 9, {1}}, "a");
    fails_with(gpujob_run(gpu, job, NULL, &err), GPUJOB_BAD_REQUEST, "rank is 9");
    gpujob_job_clear_arrays(job);
    gpujob_job_input(job, &(struct gpujob_type){GPUJOB_F64, 2, {1ULL << 40, 1ULL << 40}}, "a");
    fails_with(gpujob_plan(gpu, job, NULL, &err), GPUJOB_TOO_LARGE, "2^52");
    gpujob_job_clear_arrays(job);
    gpujob_job_input(job, &(struct gpujob_type){GPUJOB_U8, 1, {5}}, NULL);
    fails_with(gpujob_run(gpu, job, NULL, &err), GPUJOB_BAD_REQUEST, "NULL");
    for (int i = 0; i < 4; i++)
        gpujob_job_input_buffer(job, 1);
    fails_with(gpujob_run(gpu, job, NULL, &err), GPUJOB_BAD_REQUEST, "at most 4 inputs");
    gpujob_job_clear_arrays(job);
    gpujob_params_list(gpujob_job_step(job, "greyscale"), "weights");
    fails_with(gpujob_run(gpu, job, NULL, &err), GPUJOB_BAD_REQUEST, "gpujob_params_end");
    for (int i = 0; i < 64; i++)
        gpujob_params_int(gpujob_job_step(job, "blur"), "radius", 1);
    fails_with(gpujob_run(gpu, job, NULL, &err), GPUJOB_BAD_REQUEST, "at most 64 steps");
    fails_with(gpujob_run(gpu, NULL, NULL, &err), GPUJOB_NO_MEMORY, "out of memory");
    fails_with(gpujob_attach(gpu, -1, &(uint64_t){0}, &err), GPUJOB_BAD_REQUEST, "descriptor -1");
    assert_false(becomes_readable(peer, 0));
}

static void missing_daemon_is_named(void **state)
{
    (void)state;
    struct gpujob *other;
    char path[200];
    snprintf(path, sizeof path, "%s/none", folder);
    fails_with(gpujob_connect(&other, path, 0, &err), GPUJOB_NO_DAEMON, path);
    assert_null(other);
    snprintf(path, sizeof path, "%s/%0120d", folder, 0);
    fails_with(gpujob_connect(&other, path, 0, &err), GPUJOB_BAD_REQUEST, "1 to 107");
}

int main(void)
{
    if (!mkdtemp(folder))
        return 1;
    address.sun_family = AF_UNIX;
    snprintf(address.sun_path, sizeof address.sun_path, "%s/sock", folder);
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(refusal_is_shown_even_if_the_write_fails),
        TEST(unknown_code_goes_by_its_kind),
        TEST(reply_may_trickle_and_holds_every_kind),
        TEST(other_protocol_is_an_error),
        TEST(held_requests_go_out_together),
        TEST(timeout_cancels_and_frees_what_comes_late),
        TEST(full_socket_blocks_no_submission),
        TEST(event_fd_shows_replies_that_were_read_already),
        TEST(lost_daemon_fails_every_pending_request),
        TEST(mistakes_in_building_are_reported_when_sent),
        TEST(missing_daemon_is_named),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    rmdir(folder);
    return failed;
}
