#include "daemon/jobs/job.h"

#include "daemon/jobs/buffer.h"
#include "daemon/jobs/engine.h"
#include "daemon/jobs/region.h"
#include "daemon/jobs/resolve.h"
#include "daemon/metrics/counters.h"
#include "daemon/metrics/joblog.h"

#include <math.h>
#include <stdlib.h>

/* Apart from the job, since the loop may answer that while its kernels compile. */
struct compile {
    struct errand errand;
    struct job *job;
    struct error error;
};

static void review_waiting(struct session *session);

static struct job *job_new(struct session *session, const struct job_request *request)
{
    struct job *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    list_init(&job->queue_link);
    job->engine = session->engine;
    job->user = session->user;
    job->session = session;
    job->request_id = request->id;
    job->method = request->method;
    quota_force(job->user, RES_REQUESTS, 1);
    return job;
}

static void free_timer(uv_handle_t *timer)
{
    free(timer);
}

static void drop_deadline(struct job *job)
{
    if (job->deadline)
        uv_close((uv_handle_t *)job->deadline, free_timer);
    job->deadline = NULL;
}

static void drop_buffers_and_regions(struct job *job)
{
    for (size_t i = 0; i < MAX_INPUTS; i++) {
        if (job->input_buffers[i])
            buffer_put(job->input_buffers[i]);
        if (job->input_regions[i])
            region_put(job->input_regions[i]);
    }
    if (job->output_buffer)
        buffer_put(job->output_buffer);
    if (job->output_region)
        region_put(job->output_region);
}

static void job_free(struct job *job)
{
    plan_put(job->plan);
    for (size_t i = 0; i < MAX_INPUTS; i++)
        free(job->input_copies[i]);
    if (job->message)
        errand_free(&job->engine->housekeeping, job->message);
    if (job->work.output == OUTPUT_HEAP && job->work.host.memory)
        errand_free(&job->engine->housekeeping, job->work.host.memory);
    quota_refund(job->user, RES_REQUEST_BYTES, job->request_bytes);
    quota_refund(job->user, RES_REQUESTS, 1);
    free(job->label);
    free(job);
}

static struct job_record job_record(const struct job *job)
{
    const struct work *work = &job->work;
    bool started = job->state == JOB_RUNNING;
    uint64_t total_ns = clock_ns() - job->submitted_ns;
    struct job_record record = {
        .id = job->id,
        .submitted_us = job->submitted_us,
        .uid = job->user->uid,
        .pid = job->session->pid,
        .client = job->session->name,
        .label = job->label,
        .method = job_method_name(job),
        .input = job->plan && work->input_count > 0 ? &job->plan->request.inputs[0].type : NULL,
        .bytes_in = started ? work->bytes_in : 0,
        .bytes_out = work->error.code ? 0 : work->bytes_out,
        .stream = started ? (int)job->stream : -1,
        .error = work->error.code ? &work->error : NULL,
        .times = {started ? work->started_ns - job->submitted_ns : total_ns, work->upload_ns, work->run_ns,
                  work->download_ns, total_ns},
        .busy_ns = job->busy_ns,
    };
    memcpy(record.waits_ns, job->waits_ns, sizeof record.waits_ns);
    if (job->plan) {
        memcpy(record.ops, job->plan->op_names, job->plan->op_count * sizeof *record.ops);
        record.op_count = job->plan->op_count;
        record.steps = (struct text){job->plan->written, job->plan->written_bytes};
    }
    return record;
}

void job_finish(struct job *job)
{
    struct work *work = &job->work;
    struct session *session = job->session;
    struct engine *engine = job->engine;
    bool others_may_wait = job->output_buffer != NULL;
    if (work->kept)
        buffer_complete(job->output_buffer, session, work->kept, work->kept_bytes, &work->error);
    if (job->output_buffer && work->error.code)
        buffer_fail(job->output_buffer);
    if (!work->error.code)
        plan_cache_add(&engine->plans, job->plan);

    if (job->waiting_for != WAIT_CAUSE_COUNT)
        job_note_wait(job, WAIT_CAUSE_COUNT, clock_ns());
    struct job_record record = job_record(job);
    list_remove(&job->engine_link);
    list_remove(&job->session_link);
    session->job_count--;
    engine->job_count--;
    engine->answer(job, &record.times);
    counters_add(engine->counters, &record);
    joblog_append(engine->log, &record);

    job->state = JOB_ANSWERED;
    job->session = NULL;
    drop_deadline(job);
    drop_buffers_and_regions(job);
    if (!job->compiling)
        job_free(job);
    if (others_may_wait)
        review_waiting(session);
}

/* Fails a job that has not started. */
static void job_stop(struct job *job, const struct error *err)
{
    scheduler_withdraw(job);
    work_stop(&job->work, "its compile is no longer needed");
    job->work.error = *err;
    job_finish(job);
}

bool job_cancel(struct job *job, const char *reason)
{
    if (job->state == JOB_RUNNING)
        return scheduler_stop_job(job, reason);
    struct error err;
    error_format(&err, ERR_CANCELLED, "%s before it started", reason);
    job_stop(job, &err);
    return true;
}

void jobs_stop_unstarted(struct session *session, const struct error *err)
{
    /* All get this error, not a not_found for the input that an earlier one was to make. */
    session->reviewing = true;
    list_for_each_safe(struct job, job, &session->jobs, session_link)
        if (job->state != JOB_RUNNING)
            job_stop(job, err);
    session->reviewing = false;
}

void jobs_abandon(struct session *session)
{
    jobs_stop_unstarted(session, &(struct error){ERR_CANCELLED, "the client has gone"});
    list_for_each(struct job, job, &session->jobs, session_link)
        job_cancel(job, "the client has gone");
}

/* Queues a waiting job if it has all that it needs, or fails it if it never will, and is then false. */
static bool review(struct job *job)
{
    bool ready = !job->compiling;
    for (size_t i = 0; i < job->work.input_count; i++) {
        const struct buffer *buffer = job->input_buffers[i];
        if (!buffer)
            continue;
        if (buffer->state == BUFFER_FAILED) {
            struct error err;
            error_format(&err, ERR_NOT_FOUND, "the job that was to make \"%s\" failed", buffer->entry.name);
            job_stop(job, &err);
            return false;
        }
        ready &= buffer->state == BUFFER_READY;
        job->work.inputs[i].memory = buffer->memory;
    }
    enum wait_cause cause = ready ? WAIT_TURN : job->compiling ? WAIT_COMPILE : WAIT_BUFFER;
    if (cause != job->waiting_for)
        job_note_wait(job, cause, clock_ns());
    if (ready) {
        list_remove(&job->queue_link);
        scheduler_enqueue(job);
    }
    return true;
}

/* A job comes after those that it waits for, so one pass settles a whole chain. */
static void review_waiting(struct session *session)
{
    if (session->reviewing)
        return;
    session->reviewing = true;
    list_for_each_safe(struct job, job, &session->waiting_jobs, queue_link)
        review(job);
    session->reviewing = false;
}

static bool step_needs_compile(struct step *step)
{
    return step->op->cuda_ready && !step->op->cuda_ready(step);
}

static void compile_run(struct errand *errand)
{
    struct compile *compile = container_of(errand, struct compile, errand);
    struct work *work = &compile->job->work;
    struct device *device = compile->job->engine->device;
    for (size_t i = 0; i < work->graph->step_count && !work->stop && !compile->error.code; i++)
        if (step_needs_compile(&work->graph->steps[i]))
            device->ops->compile(device, &work->graph->steps[i], &compile->error);
}

static void compile_done(struct errand *errand)
{
    struct compile *compile = container_of(errand, struct compile, errand);
    struct job *job = compile->job;
    job->compiling = false;
    if (job->state == JOB_ANSWERED)
        job_free(job);
    else if (compile->error.code)
        job_stop(job, &compile->error);
    else
        review(job);
    free(compile);
}

static int start_compile(struct job *job, struct error *err)
{
    bool needed = false;
    for (size_t i = 0; i < job->work.graph->step_count && job->engine->device->ops->compile; i++)
        needed |= step_needs_compile(&job->work.graph->steps[i]);
    if (!needed)
        return 0;
    struct compile *compile = calloc(1, sizeof *compile);
    if (!compile)
        return error_host_memory(err);
    compile->job = job;
    job->compiling = true;
    errand_start(&compile->errand, &job->user->compiles, compile_run, compile_done);
    return 0;
}

static void on_deadline(uv_timer_t *timer)
{
    struct job *job = timer->data;
    struct error late = {ERR_DEADLINE, "the job did not start within its deadline_ms"};
    if (job->state != JOB_RUNNING)
        job_stop(job, &late);
}

static int start_deadline(struct job *job, double ms, struct error *err)
{
    if (!(job->deadline = malloc(sizeof *job->deadline)))
        return error_host_memory(err);
    uv_timer_init(job->engine->loop, job->deadline);
    job->deadline->data = job;
    /* The loop's clock is in whole milliseconds, and the timer must not fire early. */
    uv_update_time(job->engine->loop);
    uv_timer_start(job->deadline, on_deadline, (uint64_t)ceil(ms) + 1, 0);
    return 0;
}

static int job_prepare(struct job *job, const struct job_request *request, struct error *err)
{
    int failed = job_resolve(job, request, err);
    quota_force(job->user, RES_REQUEST_BYTES, job->request_bytes);
    if (job->engine->refusal.code) {
        *err = job->engine->refusal;
        return err->code;
    }
    if (failed)
        return failed;

    work_measure(&job->work, job->engine->device);
    if (admission_check_size(job, err))
        return err->code;
    if (job->out == OUT_BUFFER &&
        !(job->output_buffer = buffer_begin(job->session, &request->out.buffer, &job->work.result, err)))
        return err->code;
    if (request->has_deadline && start_deadline(job, request->deadline_ms, err))
        return err->code;
    return start_compile(job, err);
}

int job_submit(struct session *session, const struct job_request *request, bool *is_refused,
               struct error *err)
{
    struct job *job = job_new(session, request);
    if (!job)
        return error_host_memory(err);
    job->id = joblog_next_id(job->engine->log);
    job->submitted_us = clock_unix_us();
    job->submitted_ns = job->waiting_since_ns = clock_ns();
    list_append(&job->engine->jobs, &job->engine_link);
    list_append(&session->jobs, &job->session_link);
    session->job_count++;
    job->engine->job_count++;

    if ((*is_refused = job_prepare(job, request, &job->work.error) != 0)) {
        job_finish(job);
        return 0;
    }
    job->state = JOB_WAITING;
    list_append(&session->waiting_jobs, &job->queue_link);
    *is_refused = !review(job);
    return 0;
}

struct plan *job_plan(struct session *session, const struct job_request *request, struct error *err)
{
    struct job *job = job_new(session, request);
    if (!job) {
        (void)error_host_memory(err);
        return NULL;
    }
    struct plan *plan = job_resolve(job, request, err) ? NULL : job->plan;
    if (plan)
        plan->references++;
    job->request_bytes = 0; /* never charged */
    drop_buffers_and_regions(job);
    job_free(job);
    return plan;
}
