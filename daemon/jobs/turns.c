#include "daemon/jobs/turns.h"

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
    return (double)job->work.cost + (double)(1 + job->work.step_count) * FIXED_COST;
}

static struct user_turns *user_turns(const struct job *job)
{
    return &job->user->turns[job_class(job)];
}

static struct session_turns *session_turns(const struct job *job)
{
    return &job->session->turns[job_class(job)];
}

void turns_add(struct job *job, double clock)
{
    struct user_turns *user = user_turns(job);
    struct session_turns *session = session_turns(job);
    if (list_empty(&user->sessions))
        user->usage = MAX(user->usage, clock - CREDIT_JOBS * charge_of(job));
    if (!list_linked(&session->link)) {
        session->usage = MAX(session->usage, user->session_clock);
        list_append(&user->sessions, &session->link);
        user->session_count++;
    }
    list_append(&session->jobs[job->priority], &job->queue_link);
}

void turns_remove(struct job *job)
{
    struct session_turns *session = session_turns(job);
    list_remove(&job->queue_link);
    for (int priority = 0; priority < PRIORITY_COUNT; priority++)
        if (!list_empty(&session->jobs[priority]))
            return;
    list_remove(&session->link);
    user_turns(job)->session_count--;
}

static bool has_job_below(const struct user_turns *user, enum priority priority)
{
    list_for_each(struct session_turns, session, &user->sessions, link)
        for (int lower = 0; lower < (int)priority; lower++)
            if (!list_empty(&session->jobs[lower]))
                return true;
    return false;
}

void turns_note_start(struct job *job, double *clock, uint64_t now_ns)
{
    struct user_turns *user = user_turns(job);
    struct session_turns *session = session_turns(job);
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

void turns_note_end(struct job *job, uint64_t now_ns)
{
    struct user_turns *user = user_turns(job);
    user->running--;
    user->last_end_ns = now_ns;
    user->last_busy_ns = job->work.busy_ns;
}

struct user *turns_next_user(struct users *users, enum job_class class, uint64_t round)
{
    struct user *best = NULL;
    list_for_each(struct user, user, &users->all, link) {
        const struct user_turns *turns = &user->turns[class];
        if (!list_empty(&turns->sessions) && turns->passed_round != round &&
            (!best || turns->usage < best->turns[class].usage))
            best = user;
    }
    return best;
}

static bool goes_before(const struct job *job, const struct job *other)
{
    if (user_turns(job)->overtakes >= MAX_OVERTAKES)
        return job->id < other->id;
    if (job->priority != other->priority)
        return job->priority > other->priority;
    return session_turns(job)->usage < session_turns(other)->usage;
}

struct job *turns_next_job(struct user *user, enum job_class class, bool (*may_start)(const struct job *))
{
    struct job *best = NULL;
    list_for_each(struct session_turns, session, &user->turns[class].sessions, link) {
        for (int priority = 0; priority < PRIORITY_COUNT; priority++) {
            struct job *job = list_first(&session->jobs[priority], struct job, queue_link);
            if (job && (!best || goes_before(job, best)) && may_start(job))
                best = job;
        }
    }
    return best;
}

static bool is_active(const struct user_turns *other, const struct user_turns *own, uint64_t now_ns)
{
    if (other->running > 0 && now_ns - other->last_start_ns < MAX(SUSPECT_NS, 4 * own->last_busy_ns))
        return true;
    return now_ns - other->last_end_ns < MIN(MAX(other->last_busy_ns / 8, MIN_GRACE_NS), MAX_GRACE_NS);
}

bool turns_must_hold_back(const struct user *user, uint64_t now_ns)
{
    const struct user_turns *own = &user->turns[CLASS_BIG];
    /* Costs are estimates, so no one is kept wholly idle for longer than their last job took. */
    if (own->running == 0 && now_ns - own->last_end_ns >= own->last_busy_ns)
        return false;
    list_for_each(struct user, other, &user->users->all, link)
        if (other->turns[CLASS_BIG].usage < own->usage && is_active(&other->turns[CLASS_BIG], own, now_ns))
            return true;
    return false;
}
