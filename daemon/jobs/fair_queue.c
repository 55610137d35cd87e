#include "daemon/jobs/fair_queue.h"

#include "daemon/jobs/job.h"

/* What a reply or a step's launch costs, whatever its size, in the units of step.cost. */
#define FIXED_COST (4.0 * MIB)

enum {
    CREDIT_JOBS = 8,    /* one who has been away comes back at most this many jobs behind the others */
    MAX_OVERTAKES = 64, /* then the oldest job goes, whatever its priority */
};

/* A user is expected back for this long after a job ends: an eighth of that job's time, within limits. */
#define MIN_GRACE_NS (1 * NS_PER_MS)
#define MAX_GRACE_NS (20 * NS_PER_MS)
/* A job that has run for longer than this, and far longer than one's own, may be hung on a file. */
#define SUSPECT_NS (1 * NS_PER_S)

static double charge_of(const struct job *job)
{
    return (double)job->work.cost + (double)(1 + job->work.graph->step_count) * FIXED_COST;
}

static struct user_queue *user_queue(const struct job *job)
{
    return &job->user->queues[job_class(job)];
}

static struct session_queue *session_queue(const struct job *job)
{
    return &job->session->queues[job_class(job)];
}

void fair_queue_add(struct job *job, double clock)
{
    struct user_queue *user = user_queue(job);
    struct session_queue *session = session_queue(job);
    if (list_empty(&user->sessions))
        user->usage = MAX(user->usage, clock - CREDIT_JOBS * charge_of(job));
    if (!list_linked(&session->link)) {
        session->usage = MAX(session->usage, user->session_clock);
        list_append(&user->sessions, &session->link);
        user->session_count++;
    }
    list_append(&session->jobs[job->priority], &job->queue_link);
}

void fair_queue_remove(struct job *job)
{
    struct session_queue *session = session_queue(job);
    list_remove(&job->queue_link);
    for (int priority = 0; priority < PRIORITY_COUNT; priority++)
        if (!list_empty(&session->jobs[priority]))
            return;
    list_remove(&session->link);
    user_queue(job)->session_count--;
}

static bool has_job_below(const struct user_queue *user, enum priority priority)
{
    list_for_each(struct session_queue, session, &user->sessions, link)
        for (int lower = 0; lower < (int)priority; lower++)
            if (!list_empty(&session->jobs[lower]))
                return true;
    return false;
}

void fair_queue_note_start(struct job *job, double *clock, uint64_t now_ns)
{
    struct user_queue *user = user_queue(job);
    struct session_queue *session = session_queue(job);
    *clock = MAX(*clock, user->usage);
    /* It moves on with every job, or a stream of new connections would always be ahead of an old one. */
    double share = charge_of(job) / (double)(user->session_count + 1);
    user->session_clock = MAX(user->session_clock + share, session->usage);
    user->usage += charge_of(job);
    session->usage += charge_of(job);
    user->overtakes =
        user->overtakes < MAX_OVERTAKES && has_job_below(user, job->priority) ? user->overtakes + 1 : 0;
    user->running++;
    user->last_start_ns = now_ns;
}

void fair_queue_note_end(struct job *job, uint64_t now_ns)
{
    struct user_queue *user = user_queue(job);
    user->running--;
    user->last_end_ns = now_ns;
    user->last_busy_ns = job->work.busy_ns;
}

struct user *fair_queue_next_user(struct users *users, enum job_class class, uint64_t round)
{
    struct user *best = NULL;
    list_for_each(struct user, user, &users->all, link) {
        const struct user_queue *queue = &user->queues[class];
        if (!list_empty(&queue->sessions) && queue->passed_round != round &&
            (!best || queue->usage < best->queues[class].usage))
            best = user;
    }
    return best;
}

static bool goes_before(const struct job *job, const struct job *other)
{
    if (user_queue(job)->overtakes >= MAX_OVERTAKES)
        return job->id < other->id;
    if (job->priority != other->priority)
        return job->priority > other->priority;
    return session_queue(job)->usage < session_queue(other)->usage;
}

struct job *fair_queue_next_job(struct user *user, enum job_class class,
                                bool (*may_start)(const struct job *))
{
    struct job *best = NULL;
    list_for_each(struct session_queue, session, &user->queues[class].sessions, link) {
        for (int priority = 0; priority < PRIORITY_COUNT; priority++) {
            struct job *job = list_first(&session->jobs[priority], struct job, queue_link);
            if (job && (!best || goes_before(job, best)) && may_start(job))
                best = job;
        }
    }
    return best;
}

static bool is_active(const struct user_queue *other, const struct user_queue *own, uint64_t now_ns)
{
    if (other->running > 0 && now_ns - other->last_start_ns < MAX(SUSPECT_NS, 4 * own->last_busy_ns))
        return true;
    return now_ns - other->last_end_ns < MIN(MAX(other->last_busy_ns / 8, MIN_GRACE_NS), MAX_GRACE_NS);
}

bool fair_queue_must_hold_back(const struct user *user, uint64_t now_ns)
{
    const struct user_queue *own = &user->queues[CLASS_BIG];
    /* Costs are estimates, so no one is kept wholly idle for longer than their last job took. */
    if (own->running == 0 && now_ns - own->last_end_ns >= own->last_busy_ns)
        return false;
    list_for_each(struct user, other, &user->users->all, link)
        if (other->queues[CLASS_BIG].usage < own->usage && is_active(&other->queues[CLASS_BIG], own, now_ns))
            return true;
    return false;
}
