#include "daemon/jobs/fair_queue.h"

#include "daemon/jobs/engine.h"

/* What a reply or a step's launch costs, whatever its size, in slices. */
#define FIXED_COST (1.0 / 1024)

enum {
    CREDIT_JOBS = 8,    /* one who has been away comes back at most this many jobs behind the others */
    MAX_COMPARED = 24,  /* sessions of one priority; beyond those, they simply go round */
    MAX_OVERTAKES = 64, /* then the oldest job goes, whatever its priority */
};

/* A user is expected back for this long after a job ends: an eighth of that job's time, within limits. */
#define MIN_GRACE_NS (1 * NS_PER_MS)
#define MAX_GRACE_NS (20 * NS_PER_MS)
/* A job that has run for longer than this, and far longer than one's own, may be hung on a file. */
#define SUSPECT_NS (1 * NS_PER_S)

#define SLICE_NS (2.0 * NS_PER_MS)

/* A rough one is put right when it leaves its stream. */
static double charge_of(const struct job *job)
{
    double slice = (double)job->engine->device->slice_cost;
    if (job->work.is_long)
        return slice;
    return (double)job->work.cost + (double)(1 + job->work.graph->step_count) * FIXED_COST * slice;
}

static struct user_queue *user_queue(const struct job *job)
{
    return &job->user->queues[job_class(job)];
}

static struct session_queue *session_queue(const struct job *job)
{
    return &job->session->queues[job_class(job)];
}

void session_queue_init(struct session_queue *queue)
{
    for (struct priority_queue *each = queue->by_priority; each < queue->by_priority + PRIORITY_COUNT;
         each++) {
        list_init(&each->link);
        for (int kind = 0; kind < KIND_COUNT; kind++)
            list_init(&each->jobs[kind]);
    }
}

void user_queue_init(struct user_queue *queue)
{
    for (int priority = 0; priority < PRIORITY_COUNT; priority++)
        list_init(&queue->waiting[priority]);
}

void fair_queue_add(struct job *job, double clock)
{
    struct user_queue *user = user_queue(job);
    struct session_queue *session = session_queue(job);
    struct priority_queue *queue = &session->by_priority[job->priority];
    if (user->session_count == 0)
        user->usage = MAX(user->usage, clock - CREDIT_JOBS * charge_of(job));
    if (session->job_count++ == 0) {
        session->usage = MAX(session->usage, user->session_clock);
        user->session_count++;
    }
    if (!list_linked(&queue->link))
        list_append(&user->waiting[job->priority], &queue->link);
    job->ticket = user->tickets++;
    list_append(&queue->jobs[job->work.paused    ? KIND_PAUSED
                             : job->work.is_long ? KIND_LONG
                                                 : KIND_SHORT],
                &job->queue_link);
}

void fair_queue_remove(struct job *job)
{
    struct session_queue *session = session_queue(job);
    struct priority_queue *queue = &session->by_priority[job->priority];
    list_remove(&job->queue_link);
    user_queue(job)->session_count -= --session->job_count == 0;
    list_remove(&queue->link);
    for (int kind = 0; kind < KIND_COUNT && !list_linked(&queue->link); kind++)
        if (!list_empty(&queue->jobs[kind]))
            list_append(&user_queue(job)->waiting[job->priority], &queue->link);
}

static bool has_job_below(const struct user_queue *user, enum priority priority)
{
    for (int lower = 0; lower < (int)priority; lower++)
        if (!list_empty(&user->waiting[lower]))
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

static void charge_more(struct job *job, double more)
{
    struct user_queue *user = user_queue(job);
    user->usage += more;
    user->session_clock += more / (double)(user->session_count + 1);
    session_queue(job)->usage += more;
}

void fair_queue_charge_host_time(struct job *job, uint64_t ns)
{
    double share_of_cores = 0.5 / job->user->decoders.limit;
    charge_more(job, (double)ns / SLICE_NS * share_of_cores * (double)job->engine->device->slice_cost);
}

void fair_queue_note_end(struct job *job)
{
    struct user_queue *user = user_queue(job);
    if (job->work.cost_is_rough)
        charge_more(job, (double)job->work.cost_done - charge_of(job));
    user->running--;
    user->last_end_ns = job->work.left_ns;
    user->last_busy_ns = job->work.busy_ns;
}

struct user *fair_queue_next_user(struct users *users, enum job_class class, uint64_t round)
{
    struct user *best = NULL;
    list_for_each(struct user, user, &users->all, link) {
        const struct user_queue *queue = &user->queues[class];
        if (queue->session_count > 0 && queue->passed_round != round &&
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
    return job->session == other->session ? job->ticket < other->ticket
                                          : session_queue(job)->usage < session_queue(other)->usage;
}

struct job *fair_queue_next_job(struct user *user, enum job_class class,
                                bool (*may_start)(const struct job *))
{
    struct job *best = NULL;
    for (int priority = 0; priority < PRIORITY_COUNT; priority++) {
        unsigned compared = 0;
        list_for_each(struct priority_queue, queue, &user->queues[class].waiting[priority], link) {
            for (int kind = 0; kind < KIND_COUNT; kind++) {
                struct job *job = list_first(&queue->jobs[kind], struct job, queue_link);
                if (job && (!best || goes_before(job, best)) && may_start(job))
                    best = job;
            }
            if (best && ++compared == MAX_COMPARED)
                break;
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
