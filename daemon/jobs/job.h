/* A job's life on the loop: resolved, waiting, queued, running, answered, logged. */
#pragma once

#include "daemon/device/work.h"
#include "daemon/jobs/request.h"
#include "daemon/jobs/session.h"
#include "daemon/metrics/record.h"

/* A deferred job lets others go first, since they will free memory. A paused one counts as running. */
enum job_state { JOB_NEW, JOB_WAITING, JOB_QUEUED, JOB_DEFERRED, JOB_RUNNING, JOB_ANSWERED };

struct job {
    struct work work;
    struct list engine_link, session_link, running_link;
    struct list queue_link; /* in whichever list it waits in */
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
    uint64_t ticket, start_number;
    unsigned stream;
    uint64_t counted_ns; /* of its present time on that, in the totals already */

    /* For the log. */
    uint64_t submitted_us, submitted_ns;
    char *label;
    enum wait_cause waiting_for; /* WAIT_CAUSE_COUNT while it has a stream */
    uint64_t waiting_since_ns, waits_ns[WAIT_CAUSE_COUNT], busy_ns;
};

/* Starts a job's life. However it ends, the engine's `answer` is called once for it, perhaps before this
 * returns. Fails only if there is no memory for a job at all. */
int job_submit(struct session *session, const struct job_request *request, bool *is_refused,
               struct error *err);

/* The `plan` method. Gives a reference to the plan, or NULL. */
struct plan *job_plan(struct session *session, const struct job_request *request, struct error *err);

/* The job ends as `cancelled`, now or soon, with `reason`, which lasts. False if it has begun to write its
 * output, or is stopping already. */
bool job_cancel(struct job *job, const char *reason);
void jobs_stop_unstarted(struct session *session, const struct error *err);
/* Cancels the jobs of a session that has closed. Running ones are still answered when they end. */
void jobs_abandon(struct session *session);

/* Answers and logs a job that is in no queue, from the outcome in its work. */
void job_finish(struct job *job);

static inline void job_note_wait(struct job *job, enum wait_cause cause, uint64_t now_ns)
{
    if (job->waiting_for != WAIT_CAUSE_COUNT)
        job->waits_ns[job->waiting_for] += now_ns - job->waiting_since_ns;
    job->waiting_for = cause;
    job->waiting_since_ns = now_ns;
}

static inline const char *job_method_name(const struct job *job)
{
    return job->method == METHOD_UPLOAD ? "upload" : job->method == METHOD_DOWNLOAD ? "download" : "submit";
}

static inline enum job_class job_class(const struct job *job)
{
    return job->work.small ? CLASS_SMALL : CLASS_BIG;
}

/* The device memory that it needs while it runs. The express stream has an arena of its own. */
static inline uint64_t job_memory(const struct job *job)
{
    return (job->work.small ? 0 : job->work.graph->arena_bytes) + job->work.kept_bytes;
}

/* About how large its reply is. */
static inline uint64_t job_reply_bytes(const struct job *job)
{
    enum { PACKED_NUMBER_BYTES = 9 };
    return job->out == OUT_DATA     ? job->work.bytes_out
           : job->out == OUT_VALUES ? array_count(&job->work.result) * PACKED_NUMBER_BYTES
                                    : 0;
}
