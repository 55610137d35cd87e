/* A job's life on the loop: resolved, waiting, queued, running, answered, logged. */
#pragma once

#include "daemon/device/work.h"
#include "daemon/jobs/request.h"
#include "daemon/jobs/session.h"
#include "daemon/metrics/record.h"

enum job_state { JOB_NEW, JOB_WAITING, JOB_QUEUED, JOB_RUNNING, JOB_ANSWERED };

struct job {
    struct work work;
    struct list session_link;
    struct list queue_link; /* in the waiting jobs, a queue, or the running jobs */
    struct engine *engine;
    struct user *user;
    struct session *session; /* until it is answered */
    uint64_t request_id, id;
    enum job_method method;
    enum job_state state;
    enum priority priority;
    enum job_out out;

    /* What it holds. */
    struct buffer *input_buffers[MAX_INPUTS], *output_buffer;
    struct region *input_regions[MAX_INPUTS], *output_region;
    struct plan *plan;
    void *input_copies[MAX_INPUTS], *message;
    uint64_t request_bytes; /* charged for those and its steps */
    uv_timer_t *deadline;
    bool compiling; /* an errand has the job, and frees it if it is answered meanwhile */

    /* Set by the scheduler. */
    uint64_t start_number;
    unsigned stream;

    /* For the log. */
    uint64_t submitted_us, submitted_ns;
    char *label;
};

/* Starts a job's life. However it ends, the engine's `answer` is called once for it, perhaps before this
 * returns. Fails only if there is no memory for a job at all. */
int job_submit(struct session *session, const struct job_request *request, struct error *err);

/* The `plan` method. Gives a reference to the plan, or NULL. */
struct plan *job_plan(struct session *session, const struct job_request *request, struct error *err);

/* Fails a job that has not started. */
void job_stop(struct job *job, const struct error *err);
void jobs_stop_unstarted(struct session *session, const struct error *err);
/* For a session that has closed. Its running jobs are still answered when they end. */
void jobs_abandon(struct session *session);

/* Answers and logs a job that is in no queue, from the outcome in its work. */
void job_finish(struct job *job);

static inline enum job_class job_class(const struct job *job)
{
    return job->work.small ? CLASS_SMALL : CLASS_BIG;
}

/* The device memory that it needs while it runs. */
static inline uint64_t job_memory(const struct job *job)
{
    return job->work.graph->arena_bytes + job->work.kept_bytes;
}

/* About how large its reply is. */
static inline uint64_t job_reply_bytes(const struct job *job)
{
    enum { PACKED_NUMBER_BYTES = 9 };
    return job->out == OUT_DATA     ? job->work.bytes_out
           : job->out == OUT_VALUES ? array_count(&job->work.result) * PACKED_NUMBER_BYTES
                                    : 0;
}
