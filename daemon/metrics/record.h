/* What is remembered of a finished job. */
#pragma once

#include "protocol/array.h"
#include "protocol/limits.h"
#include "protocol/text.h"

#include <sys/types.h>

/* Why a job is not running: for other jobs to have a stream, for memory, for the job that makes its input, or
 * for its kernel. */
enum wait_cause { WAIT_TURN, WAIT_MEMORY, WAIT_BUFFER, WAIT_COMPILE, WAIT_CAUSE_COUNT };

struct job_times {
    uint64_t queue_ns, upload_ns, run_ns, download_ns, total_ns;
};

/* Everything in it is borrowed. Strings are valid UTF-8, and may hold control characters. */
struct job_record {
    uint64_t id;
    uint64_t submitted_us; /* Unix time */
    uid_t uid;
    pid_t pid;
    const char *client;
    const char *label;  /* NULL if there is none */
    const char *method; /* "submit", "upload" or "download"; it stands for the ops if there are none */
    const char *ops[MAX_STEPS];
    size_t op_count;
    struct text steps;              /* the request's steps as MessagePack, right or wrong; may be empty */
    const struct array_type *input; /* in[0]; NULL if the request failed before it was known */
    uint64_t bytes_in, bytes_out;
    int stream;                /* -1 if the job never started */
    const struct error *error; /* NULL for success */
    struct job_times times;
    uint64_t waits_ns[WAIT_CAUSE_COUNT]; /* before it started, and for WAIT_TURN between its slices too */
    uint64_t busy_ns;                    /* of streams */
};
