/* Jobs in the Trace Event format. Each stream is a process, whose track holds its jobs' upload, run and
 * download spans. Waits overlap freely, so they are async events, which a viewer stacks beside that track. */
#include "client/gpuctl/base/paths.h"
#include "client/gpuctl/files/whole_file.h"
#include "client/gpuctl/monitor/query.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FLAG_OUTPUT = QUERY_FLAG_COUNT };

enum { DEFAULT_JOBS = 10000, NOT_STARTED = -1, LEVEL_IDS = 100000 };

enum phase { QUEUE, UPLOAD, RUN, DOWNLOAD, PHASE_COUNT };

static const char *const phase_names[PHASE_COUNT] = {"queue", "upload", "run", "download"};
static const char *const phase_keys[PHASE_COUNT] = {"queue_us", "upload_us", "run_us", "download_us"};

struct traced_job {
    const struct gpujob_value *row;
    int64_t stream;
    int64_t edges_ns[PHASE_COUNT + 1]; /* from the first job's submission; phase n lies between n and n + 1 */
};

/* Viewers drop spans that overlap on one track, so a job that starts before another ends takes a further
 * level. */
struct track {
    int64_t stream;
    int64_t *level_ends_ns;
    size_t level_count;
};

static struct traced_job place_job(const struct gpujob_value *row, uint64_t origin_us)
{
    const struct gpujob_value *stream = gpujob_value_get(row, "stream");
    struct traced_job job = {.row = row, .stream = stream ? gpujob_value_int(stream) : NOT_STARTED};
    job.edges_ns[0] = (int64_t)((value_uint(row, "submitted_us") - origin_us) * 1000);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        double us = stream           ? value_number(row, phase_keys[phase])
                    : phase == QUEUE ? value_number(row, "total_us")
                                     : 0;
        job.edges_ns[phase + 1] = job.edges_ns[phase] + llround(1e3 * us);
    }
    return job;
}

static int by_stream_and_start(const void *a, const void *b)
{
    const struct traced_job *left = a, *right = b;
    if (left->stream != right->stream)
        return left->stream < right->stream ? -1 : 1;
    return (left->edges_ns[UPLOAD] > right->edges_ns[UPLOAD]) -
           (left->edges_ns[UPLOAD] < right->edges_ns[UPLOAD]);
}

/* Viewers treat pid 0 specially. */
static int64_t pid_of(int64_t stream)
{
    return stream + 2;
}

static int64_t tid_of(int64_t stream, size_t level)
{
    return pid_of(stream) + (int64_t)level * LEVEL_IDS;
}

static void begin_event(FILE *out, const char *type, const char *name, int64_t stream, size_t level)
{
    fprintf(out, ",\n{\"ph\":\"%s\",\"name\":\"%s\",\"pid\":%" PRId64 ",\"tid\":%" PRId64, type, name,
            pid_of(stream), tid_of(stream, level));
}

static void write_name(FILE *out, const char *what, int64_t stream, size_t level)
{
    begin_event(out, "M", what, stream, level);
    if (stream == NOT_STARTED)
        fputs(",\"args\":{\"name\":\"never started\"}}", out);
    else
        fprintf(out, ",\"args\":{\"name\":\"stream %" PRId64 "%s\"}}", stream,
                level > 0 ? ", overlapping" : "");
}

static void write_time(FILE *out, const char *key, int64_t ns)
{
    fprintf(out, ",\"%s\":%" PRId64 ".%03d", key, ns / 1000, (int)llabs(ns % 1000));
}

/* Ends an event with what a viewer shows when it is selected. */
static void end_with_details(FILE *out, const struct gpujob_value *row)
{
    static const char *const keys[] = {"ops",   "label",  "client", "uid",  "dtype",
                                       "shape", "params", "status", "error"};
    fprintf(out, ",\"args\":{\"job\":%" PRIu64, value_uint(row, "id"));
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        const struct gpujob_value *value = gpujob_value_get(row, keys[i]);
        if (value) {
            fprintf(out, ",\"%s\":", keys[i]);
            value_write_json(out, value);
        }
    }
    fputs("}}", out);
}

static void write_wait(FILE *out, const struct traced_job *job)
{
    for (int edge = 0; edge < 2; edge++) {
        begin_event(out, edge == 0 ? "b" : "e", phase_names[QUEUE], job->stream, 0);
        fprintf(out, ",\"cat\":\"job\",\"id2\":{\"local\":\"0x%" PRIx64 "\"}", value_uint(job->row, "id"));
        write_time(out, "ts", job->edges_ns[edge]);
        if (edge == 0)
            end_with_details(out, job->row);
        else
            putc('}', out);
    }
}

static size_t take_level(FILE *out, struct track *track, const struct traced_job *job)
{
    size_t level = 0;
    while (level < track->level_count && track->level_ends_ns[level] > job->edges_ns[UPLOAD])
        level++;
    if (level == track->level_count) {
        track->level_ends_ns = resize_array(track->level_ends_ns, ++track->level_count, sizeof(int64_t));
        write_name(out, "thread_name", track->stream, level);
    }
    track->level_ends_ns[level] = job->edges_ns[PHASE_COUNT];
    return level;
}

static void write_work(FILE *out, struct track *track, const struct traced_job *job)
{
    /* A span of under a microsecond is logged as 0. */
    const bool had_work[PHASE_COUNT] = {[UPLOAD] = value_uint(job->row, "bytes_in") > 0,
                                        [RUN] = strcmp(value_text(job->row, "params"), "[]") != 0,
                                        [DOWNLOAD] = value_uint(job->row, "bytes_out") > 0};
    size_t level = take_level(out, track, job);
    for (int phase = UPLOAD; phase < PHASE_COUNT; phase++) {
        int64_t duration = job->edges_ns[phase + 1] - job->edges_ns[phase];
        if (duration > 0 || had_work[phase]) {
            begin_event(out, "X", phase_names[phase], job->stream, level);
            fputs(",\"cat\":\"job\"", out);
            write_time(out, "ts", job->edges_ns[phase]);
            write_time(out, "dur", duration);
            end_with_details(out, job->row);
        }
    }
}

static void write_trace(FILE *out, const struct job_rows *rows)
{
    uint64_t origin_us = 0;
    for (size_t i = 0; i < rows->count; i++)
        if (i == 0 || value_uint(rows->rows[i], "submitted_us") < origin_us)
            origin_us = value_uint(rows->rows[i], "submitted_us");
    struct traced_job *jobs = resize_array(NULL, rows->count, sizeof *jobs);
    for (size_t i = 0; i < rows->count; i++)
        jobs[i] = place_job(rows->rows[i], origin_us);
    qsort(jobs, rows->count, sizeof *jobs, by_stream_and_start);

    /* The first event puts the jobs that never started below the streams. */
    fprintf(out,
            "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"origin_unix_us\":%" PRIu64 "},\"traceEvents\":[\n"
            "{\"ph\":\"M\",\"name\":\"process_sort_index\",\"pid\":%" PRId64 ",\"args\":{\"sort_index\":%d}}",
            origin_us, pid_of(NOT_STARTED), INT16_MAX);
    struct track track = {0};
    for (const struct traced_job *job = jobs; job < jobs + rows->count; job++) {
        if (job == jobs || job->stream != track.stream) {
            track.stream = job->stream;
            track.level_count = 0;
            write_name(out, "process_name", job->stream, 0);
        }
        write_wait(out, job);
        if (job->stream != NOT_STARTED)
            write_work(out, &track, job);
    }
    fputs("\n]}\n", out);
    free(track.level_ends_ns);
    free(jobs);
}

/* Takes `out`, which is NULL if it could not be opened. */
static int write_and_close(FILE *out, const char *path, const struct job_rows *rows)
{
    if (out)
        write_trace(out, rows);
    if (!out || (ferror(out) | fclose(out)))
        return fail(EXIT_FAILED, "%s: %s", path, strerror(errno));
    return 0;
}

static int save_trace(const char *path, const struct job_rows *rows)
{
    struct stat info;
    if (names_stdout(path)) {
        write_trace(stdout, rows);
        return 0;
    }
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return write_and_close(fopen(path, "we"), path, rows);

    struct whole_file file;
    struct error err;
    whole_file_catch_signals();
    int failure = whole_file_open(&file, path, SYMLINKS_FOLLOWED, &err) ? report_error(path, &err) : 0;
    if (!failure)
        failure = write_and_close(fdopen(dup(file.fd), "w"), path, rows);
    if (!failure && whole_file_commit(&file, false, &err))
        failure = report_error(path, &err);
    if (!failure && file.note)
        report("%s: %s", path, file.note);
    whole_file_close(&file);
    return failure;
}

static int run_trace(const struct invocation *call)
{
    const char *path = call->values[FLAG_OUTPUT];
    if (!path || !*path)
        return fail(EXIT_USAGE, "trace needs -o FILE, or -o - for stdout");
    struct job_rows rows;
    int failure = query_jobs(call, DEFAULT_JOBS, &rows);
    if (!failure)
        failure = save_trace(path, &rows);
    if (!failure && rows.count == 0)
        report("no job matches, so the trace is empty");
    job_rows_free(&rows);
    return failure;
}

const struct command command_trace = {
    .name = "trace",
    .usage = "-o FILE",
    .summary = "Write recent jobs as a timeline for Perfetto",
    .description = "The file is in the Trace Event format: a track for each stream, with each job's\n"
                   "queue, upload, run and download spans. Open it at ui.perfetto.dev.\n",
    .examples = "gpuctl trace -o jobs.json\n"
                "gpuctl trace --since 30s -o jobs.json\n",
    .flags = {QUERY_FLAGS("At most this many jobs (default 10000)"),
              {"output", 'o', "FILE", "Where to write it; - is stdout"}},
    .run = run_trace,
};
