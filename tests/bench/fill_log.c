/* Usage: fill_log DB ROWS LIMIT
 * Feeds the daemon's own log writer as fast as it can take rows, and prints the rows written a second, the
 * rows dropped, and the nanoseconds of CPU that each cost the calling thread. */
#include "daemon/metrics/counters.h"
#include "daemon/metrics/joblog.h"
#include "protocol/clock.h"
#include "protocol/unpack.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { BURST_ROWS = 50000, USERS = 5 };

static uint64_t read_dropped(struct joblog *log)
{
    msgpack_sbuffer bytes = {0};
    msgpack_packer packer;
    msgpack_packer_init(&packer, &bytes, msgpack_sbuffer_write);
    joblog_pack_status(log, &packer);

    uint64_t dropped = 0;
    msgpack_unpacked status = {0};
    msgpack_unpack_next(&status, bytes.data, bytes.size, NULL);
    unpack_uint(unpack_find(&status.data, "dropped"), &dropped);
    msgpack_unpacked_destroy(&status);
    msgpack_sbuffer_destroy(&bytes);
    return dropped;
}

static void describe_job(struct job_record *record, uint64_t n)
{
    static const struct array_type photo = {DTYPE_U8, 3, {2160, 3840, 3}}, series = {DTYPE_F32, 1, {65536}};
    bool blur = n % 3 == 0;
    record->ops[0] = blur ? "blur" : "reduce";
    record->steps =
        text_of(blur ? "\x91\x82\xa2op\244blur\xa6radius\x04" : "\x91\x82\xa2op\xa6reduce\242fn\xa3max");
    record->input = blur ? &photo : &series;
    record->uid = 1000 + n % USERS;
    record->stream = (int)(n % 8);
    record->bytes_in = record->bytes_out = blur ? array_bytes(&photo) : 0;
    record->times = (struct job_times){.queue_ns = 900 + n % 997, .run_ns = 2100 + n % 89};
    record->times.total_ns = record->times.queue_ns + record->times.run_ns + 7000;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    uint64_t rows = strtoull(argv[2], NULL, 10), now_us = clock_unix_us();
    struct joblog *log = joblog_open(argv[1], strtoull(argv[3], NULL, 10), "cuda");
    struct counters *counters = counters_create();
    if (!log || !counters)
        return 1;

    uint64_t start = clock_ns(), cpu_start = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    struct job_record record = {.pid = 4242, .client = "fill_log", .method = "submit", .op_count = 1};
    for (uint64_t n = 1; n <= rows; n++) {
        describe_job(&record, n);
        record.id = joblog_next_id(log);
        record.submitted_us = now_us + n;
        counters_add(counters, &record);
        joblog_append(log, &record);
        if (n % BURST_ROWS == 0 || n == rows)
            joblog_flush(log);
    }
    double cpu_ns = (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_start);
    double seconds = (double)(clock_ns() - start) / NS_PER_S;
    uint64_t dropped = read_dropped(log);
    printf("%.0f %" PRIu64 " %.1f\n", (double)(rows - dropped) / seconds, dropped, cpu_ns / (double)rows);
    joblog_close(log);
    counters_destroy(counters);
    return 0;
}
