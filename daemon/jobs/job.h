/* A job's life on the loop: resolved, waiting, queued, running, answered, logged. */
#pragma once

#include "daemon/device/work.h"
#include "daemon/jobs/request.h"
#include "daemon/jobs/session.h"
#include "daemon/metrics/record.h"

/* A deferred job lets others go first, since they will free memory. A paused one counts as running. */
enum job_state { JOB_NEW, JOB_WAITING, JOB_QUEUED, JOB_DEFERRED, JOB_RUNNING, JOB_ANSWERED };

/* A reference that a job has for one of its sources. */
struct hold {
    struct buffer *buffer;
    struct region *region;
};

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
    uint64_t out_offset, out_room;
    bool encodes;
    uint64_t reply_bytes; /* about the most that its reply takes */
    /* For `answer`: the key of the buffer that it has failed to make, unless a later request has that name.
     */
    const struct registry_entry *failed_output;

    /* What it holds. */
    struct hold *holds, own_holds[MAX_INPUTS];
    size_t hold_count, ready_holds;
    struct buffer *output_buffer;
    struct region *output_region;
    struct plan *plan;
    struct message_block *message;
    struct job_request *request;
    uint64_t request_bytes; /* charged for those */
    uv_timer_t *deadline;
    bool has_errand; /* which frees it if it is answered meanwhile */

    /* A late job is still to be planned, since it has a batch or reads a buffer whose type is not known. An
     * errand does that, as any number may become ready at once. */
    bool is_late;
    struct graph late_graph;               /* from the errand to the plan */
    uint64_t estimated_bytes;              /* among request_bytes, for its plans */
    uint64_t memory_limit, decoding_limit; /* its user's, for the errand */

    bool is_decoding;
    struct {
        struct batch_item *next;
        unsigned running;
        uint64_t charged_bytes;
        void (*resume)(struct job *job);
    } decoding;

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
 * returns. Fails only if there is no memory for a job at all. A `plan` is a job that ends once it is planned,
 * and has no id and no row in the log. */
int job_submit(struct session *session, const struct job_request *request, struct error *err);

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

/* The device memory that it needs while it runs; 0 until it is planned. */
static inline uint64_t job_memory(const struct job *job)
{
    return job->work.memory_bytes;
}

static inline void job_charge(struct job *job, uint64_t request_bytes)
{
    job->request_bytes += request_bytes;
    quota_force(job->user, RES_REQUEST_BYTES, request_bytes);
}
