#include "daemon/jobs/scheduler.h"

#include "daemon/base/stock.h"
#include "daemon/jobs/buffer.h"
#include "daemon/jobs/decoding.h"
#include "daemon/jobs/engine.h"

/* The express stream holds enough of the least jobs to last through a busy turn of the loop, or a few of the
 * greatest. */
enum { EXPRESS_CAPACITY = 4 * MAX_BATCH, MAX_EXPRESS_LOAD = 32, HOLD_RETRY_MS = 1 };

static unsigned express_load(const struct job *job)
{
    uint64_t load =
        MAX(job->work.graph->step_count, 1) + job->work.cost / job->engine->device->least_job_cost;
    return (unsigned)MIN(load, MAX_EXPRESS_LOAD);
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
    list_init(&scheduler->stopping);
    list_init(&scheduler->deferred);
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

static void dequeue(struct job *job)
{
    fair_queue_remove(job);
    admission_forget(job);
}

void scheduler_withdraw(struct job *job)
{
    if (job->state == JOB_QUEUED)
        dequeue(job);
    list_remove(&job->queue_link);
    job->engine->scheduler.memory_is_freed = true;
    scheduler_wake(&job->engine->scheduler);
}

bool scheduler_stop_job(struct job *job, const char *reason)
{
    if (!work_stop(&job->work, reason))
        return false;
    if (job->is_decoding) {
        decoding_stop(job);
    } else if (list_linked(&job->queue_link)) {
        fair_queue_remove(job);
        list_append(&job->engine->scheduler.stopping, &job->queue_link);
        scheduler_wake(&job->engine->scheduler);
    }
    return true;
}

/* Brings the totals up to `busy_ns` of the job's present time on its stream. */
static void count_busy_time(struct job *job, uint64_t busy_ns)
{
    uint64_t more_ns = busy_ns - MIN(busy_ns, job->counted_ns);
    job->engine->scheduler.streams[job->stream].busy_ns += more_ns;
    job->session->busy_ns += more_ns;
    job->counted_ns += more_ns;
}

void scheduler_count_running(struct scheduler *scheduler)
{
    uint64_t now_ns = clock_ns();
    list_for_each(struct job, job, &scheduler->running, running_link)
        if (!job->work.small && job->waiting_for == WAIT_CAUSE_COUNT)
            count_busy_time(job, now_ns - job->waiting_since_ns);
}

static void leave_stream(struct job *job)
{
    struct scheduler *scheduler = &job->engine->scheduler;
    const struct work *work = &job->work;
    if (work->small)
        scheduler->express_load -= express_load(job);
    else
        scheduler->idle_streams[scheduler->idle_count++] = job->stream;
    count_busy_time(job, work->busy_ns);
    job->counted_ns = 0;
    job->busy_ns += work->busy_ns;
    scheduler->running_file_jobs -= work->uses_file;
    job->user->running_file_jobs -= work->uses_file;
    fair_queue_note_end(job);
    decoding_refund(job);
    scheduler_wake(scheduler);
}

static void end_job(struct job *job)
{
    struct scheduler *scheduler = &job->engine->scheduler;
    scheduler->streams[job->stream].jobs++;
    job->session->jobs_run++;
    list_remove(&job->running_link);
    scheduler->running_count--;
    job->session->running_count--;
    job->session->running_long_count -= job->work.is_long;
    job->session->promised_bytes -= job->reply_bytes;
    quota_refund(job->user, RES_REPLY_BYTES, job->reply_bytes);
    quota_refund(job->user, RES_MEMORY, job_memory(job));
    scheduler->memory_is_freed = true;

    if (job->work.error.code == ERR_DEVICE_LOST)
        job->engine->refusal = job->work.error;
    scheduler->ended(job);
}

static void resume(struct job *job)
{
    struct scheduler *scheduler = &job->engine->scheduler;
    if (job->work.stop)
        list_append(&scheduler->stopping, &job->queue_link);
    else
        fair_queue_add(job, scheduler->clocks[CLASS_BIG]);
    scheduler_wake(scheduler);
}

static void job_returned(struct letter *letter)
{
    struct job *job = container_of(letter, struct job, work.letter);
    leave_stream(job);
    if (!job->work.paused) {
        end_job(job);
        return;
    }
    job_note_wait(job, WAIT_TURN, job->work.left_ns);
    if (job->work.awaited_batch)
        decoding_start(job, resume);
    else
        resume(job);
}

static void begin_job(struct job *job)
{
    struct engine *engine = job->engine;
    quota_force(job->user, RES_MEMORY, job_memory(job));
    quota_force(job->user, RES_REPLY_BYTES, job->reply_bytes);
    engine_note_memory(engine);
    job->session->promised_bytes += job->reply_bytes;
    engine->scheduler.running_count++;
    job->session->running_count++;
    job->session->running_long_count += job->work.is_long;
    list_append(&engine->scheduler.running, &job->running_link);
    job->state = JOB_RUNNING;
    job->start_number = engine->scheduler.starts++;
    if (job->work.kept_bytes > 0)
        job->work.kept = buffers_take_spare(engine, job->work.kept_bytes);
    else if (job->work.output == OUTPUT_HEAP && job->work.result.rank > 0 && job->work.bytes_out > 0 &&
             job->work.bytes_out <= MAX_STOCKED_BYTES &&
             !graph_bounded_step(job->work.graph)) /* whose reply is charged only its true length */
        job->work.host.memory = stock_take(job->work.bytes_out);
}

/* Small jobs are left on `express`, to be handed over together. */
static void give_stream(struct job *job, struct list *express, uint64_t now_ns)
{
    struct scheduler *scheduler = &job->engine->scheduler;
    struct work *work = &job->work;
    fair_queue_note_start(job, &scheduler->clocks[job_class(job)], now_ns);
    job_note_wait(job, WAIT_CAUSE_COUNT, now_ns);
    job->user->running_file_jobs += work->uses_file;
    scheduler->running_file_jobs += work->uses_file;
    work->letter.deliver = job_returned;
    work->letter.bytes = WORK_USUAL_BYTES;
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
    if (job->state == JOB_RUNNING)
        return true;
    /* Long jobs hold their memory while they are paused, so a connection has only a few begun. */
    return (!job->work.is_long || session->running_long_count < streams) &&
           session_may_reply(session, session->unsent_bytes + session->promised_bytes, job->reply_bytes);
}

static bool may_resume(const struct job *job)
{
    return job->state == JOB_RUNNING && may_start(job);
}

/* False if the job is still queued. */
static bool try_start(struct job *job, struct list *express, uint64_t now_ns)
{
    struct scheduler *scheduler = &job->engine->scheduler;
    struct error err;
    enum admission verdict = job->state == JOB_RUNNING ? ADMIT_NOW : admission_judge(job, &err);
    if (verdict != ADMIT_NOW)
        job_note_wait(job, WAIT_MEMORY, now_ns);
    if (verdict == ADMIT_LATER)
        return false;
    dequeue(job);
    if (verdict == ADMIT_AFTER_OTHERS) {
        job->state = JOB_DEFERRED;
        list_append(&scheduler->deferred, &job->queue_link);
    } else if (verdict == ADMIT_NEVER) {
        job->work.error = err;
        scheduler->memory_is_freed = scheduler->awake = true;
        scheduler->ended(job);
    } else {
        if (job->state != JOB_RUNNING)
            begin_job(job);
        give_stream(job, express, now_ns);
    }
    return true;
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
        /* One that waits for memory may be waiting for those that are paused. */
        if (job && !try_start(job, express, now_ns) && (job = fair_queue_next_job(user, class, may_resume)))
            try_start(job, express, now_ns);
        if (!job)
            user->queues[class].passed_round = scheduler->round;
    }
}

/* Whether any big job waits, or the big jobs that are running have shares to keep to. */
static bool is_contended(const struct engine *engine)
{
    unsigned running_users = 0;
    bool some_wait = !list_empty(&engine->scheduler.stopping);
    list_for_each(struct user, user, &engine->users.all, link) {
        running_users += user->queues[CLASS_BIG].running > 0;
        some_wait |= user->queues[CLASS_BIG].session_count > 0;
    }
    return some_wait || running_users > 1;
}

void scheduler_dispatch(struct engine *engine)
{
    struct scheduler *scheduler = &engine->scheduler;
    if (!scheduler->awake)
        return;
    for (struct job *job;
         scheduler->memory_is_freed && (job = list_pop(&scheduler->deferred, struct job, queue_link));)
        scheduler_enqueue(job);
    scheduler->awake = scheduler->memory_is_freed = false;
    scheduler->round++;

    uint64_t now_ns = clock_ns();
    struct list express;
    list_init(&express);
    while (scheduler->idle_count > 0 && !list_empty(&scheduler->stopping))
        give_stream(container_of(list_shift(&scheduler->stopping), struct job, queue_link), &express, now_ns);
    try_waiter(&scheduler->memory_waiter, &express, now_ns);
    list_for_each(struct user, user, &engine->users.all, link)
        try_waiter(&user->memory_waiter, &express, now_ns);
    dispatch_class(engine, CLASS_SMALL, &express, now_ns);
    if (!list_empty(&express))
        stream_thread_submit(scheduler->streams[scheduler->stream_count].thread, &express);
    dispatch_class(engine, CLASS_BIG, &express, now_ns);

    if (scheduler->memory_waiter.job)
        buffers_release_spares(engine);
    if (engine->device->contended != is_contended(engine))
        engine->device->contended = !engine->device->contended;
}

bool scheduler_is_stuck(const struct scheduler *scheduler)
{
    uint64_t now_ns = clock_ns();
    for (unsigned i = 0; i <= scheduler->stream_count; i++)
        if (stream_thread_is_stuck(scheduler->streams[i].thread, now_ns))
            return true;
    return false;
}
