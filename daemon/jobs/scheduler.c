#include "daemon/jobs/scheduler.h"

#include "daemon/jobs/engine.h"

/* The express stream holds two launches' worth of scalar jobs, or a few of any other kind. */
enum { EXPRESS_CAPACITY = 2 * MAX_BATCH, EXPRESS_JOB_LOAD = 16, HOLD_RETRY_MS = 1 };

static unsigned express_load(const struct job *job)
{
    return work_is_scalar(&job->work) ? 1 : EXPRESS_JOB_LOAD;
}

static void on_retry(uv_timer_t *timer)
{
    scheduler_wake(timer->data);
}

int scheduler_start(struct engine *engine, unsigned streams, void (*ended)(struct job *), struct error *err)
{
    struct scheduler *scheduler = &engine->scheduler;
    *scheduler = (struct scheduler){.ended = ended, .stream_count = streams};
    list_init(&scheduler->running);
    uv_timer_init(engine->loop, &scheduler->retry);
    scheduler->retry.data = scheduler;
    for (unsigned i = 0; i <= streams; i++)
        if (!(scheduler->streams[i].thread =
                  stream_thread_start(engine->device, i == streams, &engine->mailbox, err)))
            return err->code;
    for (unsigned i = streams; i-- > 0;)
        scheduler->idle_streams[scheduler->idle_count++] = i;
    return 0;
}

void scheduler_stop(struct scheduler *scheduler)
{
    for (unsigned i = 0; i <= scheduler->stream_count && scheduler->streams[i].thread; i++)
        stream_thread_stop(scheduler->streams[i].thread);
}

void scheduler_enqueue(struct job *job)
{
    struct scheduler *scheduler = &job->engine->scheduler;
    job->state = JOB_QUEUED;
    fair_queue_add(job, scheduler->clocks[job_class(job)]);
    scheduler_wake(scheduler);
}

void scheduler_withdraw(struct job *job)
{
    fair_queue_remove(job);
    admission_forget(job);
    scheduler_wake(&job->engine->scheduler);
}

static void job_returned(struct letter *letter)
{
    struct job *job = container_of(letter, struct job, work.letter);
    struct engine *engine = job->engine;
    struct scheduler *scheduler = &engine->scheduler;
    const struct work *work = &job->work;

    if (work->small)
        scheduler->express_load -= express_load(job);
    else
        scheduler->idle_streams[scheduler->idle_count++] = job->stream;
    scheduler->streams[job->stream].jobs++;
    scheduler->streams[job->stream].busy_ns += work->busy_ns;
    job->session->jobs_run++;
    job->session->busy_ns += work->busy_ns;

    list_remove(&job->queue_link);
    scheduler->running_count--;
    job->session->running_count--;
    scheduler->running_file_jobs -= work->uses_file;
    job->user->running_file_jobs -= work->uses_file;
    job->session->promised_bytes -= job_reply_bytes(job);
    quota_refund(job->user, RES_REPLY_BYTES, job_reply_bytes(job));
    quota_refund(job->user, RES_MEMORY, job_memory(job));
    fair_queue_note_end(job, work->started_ns + work->busy_ns);
    scheduler_wake(scheduler);

    if (work->error.code == ERR_DEVICE_LOST)
        engine->refusal = work->error;
    scheduler->ended(job);
}

/* Small jobs are left on `express`, to be handed over together. */
static void start_job(struct job *job, struct list *express, uint64_t now_ns)
{
    struct engine *engine = job->engine;
    struct scheduler *scheduler = &engine->scheduler;
    struct work *work = &job->work;

    fair_queue_remove(job);
    admission_forget(job);
    fair_queue_note_start(job, &scheduler->clocks[job_class(job)], now_ns);
    quota_force(job->user, RES_MEMORY, job_memory(job));
    quota_force(job->user, RES_REPLY_BYTES, job_reply_bytes(job));
    engine_note_memory(engine);
    job->session->promised_bytes += job_reply_bytes(job);
    job->user->running_file_jobs += work->uses_file;
    scheduler->running_file_jobs += work->uses_file;
    scheduler->running_count++;
    job->session->running_count++;
    list_append(&scheduler->running, &job->queue_link);

    job->state = JOB_RUNNING;
    job->start_number = scheduler->starts++;
    work->letter.deliver = job_returned;
    if (work->small) {
        job->stream = scheduler->stream_count;
        scheduler->express_load += express_load(job);
        list_append(express, &work->letter.link);
        return;
    }
    struct list alone;
    list_init(&alone);
    list_append(&alone, &work->letter.link);
    job->stream = scheduler->idle_streams[--scheduler->idle_count];
    stream_thread_submit(scheduler->streams[job->stream].thread, &alone);
}

static bool has_capacity(const struct scheduler *scheduler, enum job_class class)
{
    return class == CLASS_SMALL ? scheduler->express_load < EXPRESS_CAPACITY : scheduler->idle_count > 0;
}

/* Memory and streams aside. */
static bool may_start(const struct job *job)
{
    const struct scheduler *scheduler = &job->engine->scheduler;
    const struct session *session = job->session;
    /* A file can hang, and take its stream with it. */
    unsigned streams = scheduler->stream_count;
    if (job->work.uses_file && (job->user->running_file_jobs >= MAX(streams / 2, 1) ||
                                scheduler->running_file_jobs >= MAX(streams - 1, 1)))
        return false;
    return session_may_reply(session, session->unsent_bytes + session->promised_bytes, job_reply_bytes(job));
}

/* False if the job is still queued. */
static bool try_start(struct job *job, struct list *express, uint64_t now_ns)
{
    enum admission verdict = admission_judge(job, &job->work.error);
    if (verdict == ADMIT_NOW) {
        start_job(job, express, now_ns);
    } else if (verdict == ADMIT_NEVER) {
        scheduler_withdraw(job);
        job->engine->scheduler.ended(job);
    }
    return verdict != ADMIT_LATER;
}

/* A job that room is kept for has been chosen already, and need not be at the head of any queue. */
static void try_waiter(const struct memory_waiter *waiter, struct list *express, uint64_t now_ns)
{
    struct job *job = waiter->job;
    if (job && !may_start(job))
        admission_forget(job);
    else if (job && has_capacity(&job->engine->scheduler, job_class(job)))
        try_start(job, express, now_ns);
}

static void dispatch_class(struct engine *engine, enum job_class class, struct list *express, uint64_t now_ns)
{
    struct scheduler *scheduler = &engine->scheduler;
    struct user *user;
    while (has_capacity(scheduler, class) &&
           (user = fair_queue_next_user(&engine->users, class, scheduler->round))) {
        struct job *job = NULL;
        if (class == CLASS_SMALL || !fair_queue_must_hold_back(user, now_ns))
            job = fair_queue_next_job(user, class, may_start);
        else if (!uv_is_active((uv_handle_t *)&scheduler->retry))
            uv_timer_start(&scheduler->retry, on_retry, HOLD_RETRY_MS, 0);
        if (!job || !try_start(job, express, now_ns))
            user->queues[class].passed_round = scheduler->round;
    }
}

void scheduler_dispatch(struct engine *engine)
{
    struct scheduler *scheduler = &engine->scheduler;
    if (!scheduler->awake)
        return;
    scheduler->awake = false;
    scheduler->round++;

    uint64_t now_ns = clock_ns();
    struct list express;
    list_init(&express);
    try_waiter(&scheduler->memory_waiter, &express, now_ns);
    list_for_each(struct user, user, &engine->users.all, link)
        try_waiter(&user->memory_waiter, &express, now_ns);
    dispatch_class(engine, CLASS_SMALL, &express, now_ns);
    if (!list_empty(&express))
        stream_thread_submit(scheduler->streams[scheduler->stream_count].thread, &express);
    dispatch_class(engine, CLASS_BIG, &express, now_ns);
}

bool scheduler_is_stuck(const struct scheduler *scheduler)
{
    uint64_t now_ns = clock_ns();
    for (unsigned i = 0; i <= scheduler->stream_count; i++)
        if (stream_thread_is_stuck(scheduler->streams[i].thread, now_ns))
            return true;
    return false;
}
