#include "daemon/jobs/job.h"

#include "daemon/base/stock.h"
#include "daemon/device/batch.h"
#include "daemon/jobs/batch_plan.h"
#include "daemon/jobs/buffer.h"
#include "daemon/jobs/compile.h"
#include "daemon/jobs/engine.h"
#include "daemon/jobs/region.h"
#include "daemon/jobs/resolve.h"
#include "daemon/metrics/counters.h"
#include "daemon/metrics/joblog.h"

#include <math.h>
#include <stdlib.h>

/* Planning late, or compiling. It is apart from the job, since the loop may answer that meanwhile. */
struct preparation {
    struct errand errand;
    struct job *job;
    int (*run)(struct job *job, struct error *err);
    struct error error;
};

static void review(struct job *job);
static void review_waiting(struct session *session);

static struct job *job_new(struct session *session, const struct job_request *request)
{
    struct job *job = stock_take(sizeof *job);
    if (!job)
        return NULL;
    memset(job, 0, sizeof *job);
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

static void drop_holds(struct job *job)
{
    while (job->hold_count > 0) {
        struct hold hold = job->holds[--job->hold_count];
        if (hold.buffer)
            buffer_put(hold.buffer);
        else
            region_put(hold.region);
    }
}

static void job_free(struct job *job)
{
    struct errand_queue *housekeeping = &job->engine->housekeeping;
    drop_holds(job);
    if (job->holds != job->own_holds)
        free(job->holds);
    plan_put(job->plan);
    graph_release(&job->late_graph);
    for (size_t i = 0; i < MAX_INPUTS; i++)
        if (job->work.inputs[i].batch)
            errand_dispose(housekeeping, batch_free, job->work.inputs[i].batch);
    if (job->request)
        job->request->drop(job->request);
    message_block_put(job->message, housekeeping);
    if (job->work.output == OUTPUT_HEAP && job->work.host.memory)
        errand_free(housekeeping, job->work.host.memory, job->work.bytes_out);
    quota_refund(job->user, RES_REQUEST_BYTES, job->request_bytes);
    quota_refund(job->user, RES_REQUESTS, 1);
    free(job->label);
    stock_give(job, sizeof *job);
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
        .input =
            job->plan && !job->is_late && work->input_count > 0 ? &job->plan->request.inputs[0].type : NULL,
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
        buffer_complete(job->output_buffer, session, &work->result, work->kept, work->kept_bytes,
                        &work->error);
    if (job->output_buffer && work->error.code && buffer_fail(job->output_buffer, session))
        job->failed_output = &job->output_buffer->entry;
    if (!work->error.code && job->method != METHOD_PLAN)
        plan_cache_add(&engine->plans, job->plan);
    for (size_t i = 0; i < work->input_count; i++) {
        const struct batch *batch = work->inputs[i].batch;
        engine->files_by_gpu += batch ? batch->files_by_gpu : 0;
        engine->files_by_host += batch ? batch->files_by_host : 0;
    }

    if (job->waiting_for != WAIT_CAUSE_COUNT)
        job_note_wait(job, WAIT_CAUSE_COUNT, clock_ns());
    struct job_record record = job_record(job);
    list_remove(&job->engine_link);
    list_remove(&job->session_link);
    session->job_count--;
    engine->job_count--;
    engine->answer(job, &record.times);
    if (job->method != METHOD_PLAN) {
        counters_add(engine->counters, &record);
        joblog_append(engine->log, &record);
    }

    job->state = JOB_ANSWERED;
    job->session = NULL;
    drop_deadline(job);
    if (job->output_buffer)
        buffer_put(job->output_buffer);
    if (job->output_region)
        region_put(job->output_region);
    if (!job->is_late || !job->has_errand) /* or its errand may be reading them */
        drop_holds(job);
    if (!job->has_errand)
        job_free(job);
    if (others_may_wait)
        review_waiting(session);
}

/* Fails a job that has not started. */
static void job_stop(struct job *job, const struct error *err)
{
    scheduler_withdraw(job);
    work_stop(&job->work, "its preparation is no longer needed");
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

static void preparation_run(struct errand *errand)
{
    struct preparation *preparation = container_of(errand, struct preparation, errand);
    if (preparation->run(preparation->job, &preparation->error) == 0)
        preparation->error.code = ERR_NONE;
}

static void preparation_done(struct errand *errand)
{
    struct preparation *preparation = container_of(errand, struct preparation, errand);
    struct job *job = preparation->job;
    job->has_errand = false;
    if (job->state == JOB_ANSWERED)
        job_free(job);
    else if (preparation->error.code)
        job_stop(job, &preparation->error);
    else
        review(job);
    free(preparation);
}

static int start_preparation(struct job *job, struct errand_queue *queue,
                             int (*run)(struct job *, struct error *), struct error *err)
{
    struct preparation *preparation = malloc(sizeof *preparation);
    if (!preparation)
        return error_host_memory(err);
    *preparation = (struct preparation){.job = job, .run = run};
    job->has_errand = true;
    errand_start(&preparation->errand, queue, preparation_run, preparation_done);
    return 0;
}

static uint64_t most_reply_bytes(const struct job *job)
{
    enum { PACKED_NUMBER_BYTES = 9 };
    uint64_t bytes = job->out == OUT_DATA ? MIN(job->work.bytes_out, MAX_DATA_BYTES)
                     : job->out == OUT_VALUES
                         ? MIN(array_count(&job->work.result), MAX_VALUES) * PACKED_NUMBER_BYTES
                         : 0;
    for (const struct input *input = job->work.inputs; input < job->work.inputs + job->work.input_count;
         input++)
        bytes += input->batch && input->batch->gives_zeros ? input->batch->count * sizeof(struct error) : 0;
    return bytes;
}

static int plan_late(struct job *job, struct error *err)
{
    return stop_check(&job->work.stop, err) || batches_plan(job, err) ? (int)err->code
                                                                      : job_make_late_graph(job, err);
}

static int plan(struct job *job, const struct job_request *request, struct error *err)
{
    if (job_make_plan(job, request, err))
        return err->code;
    if (job->method == METHOD_PLAN)
        return 0;
    work_measure(&job->work, job->engine->device);
    job->reply_bytes = most_reply_bytes(job);
    if (admission_check_size(job, err))
        return err->code;
    return job_needs_compile(job) ? start_preparation(job, &job->user->compiles, job_compile, err) : 0;
}

/* Counts on through the buffers that are ready. Fails if one of the next few never will be. */
static int review_holds(struct job *job, struct error *err)
{
    for (size_t i = job->ready_holds; i < MIN(job->hold_count, job->ready_holds + MAX_INPUTS); i++) {
        const struct buffer *buffer = job->holds[i].buffer;
        if (buffer && buffer->state == BUFFER_FAILED && job->engine->refusal.code == ERR_DEVICE_LOST)
            return (int)(*err = job->engine->refusal).code;
        if (buffer && buffer->state == BUFFER_FAILED)
            return error_set(err, ERR_NOT_FOUND, "the job that was to make \"%s\" failed",
                             buffer->entry.name);
        job->ready_holds += i == job->ready_holds && (!buffer || buffer->state == BUFFER_READY);
    }
    return 0;
}

/* Takes a waiting job as far as it can go. */
static void review(struct job *job)
{
    struct error err;
    int failed = review_holds(job, &err);
    bool has_inputs = job->ready_holds == job->hold_count;
    if (!failed && job->is_late && has_inputs && !job->has_errand)
        failed = job->late_graph.values ? plan(job, job->request, &err)
                                        : start_preparation(job, &job->user->plans, plan_late, &err);
    if (failed || (job->method == METHOD_PLAN && !job->is_late)) {
        job_stop(job, failed ? &err : &(struct error){.code = ERR_NONE});
        return;
    }

    bool is_compiling = job->has_errand && !job->is_late;
    enum wait_cause cause = is_compiling ? WAIT_COMPILE : has_inputs ? WAIT_TURN : WAIT_BUFFER;
    if (cause != job->waiting_for)
        job_note_wait(job, cause, clock_ns());
    if (has_inputs && !job->has_errand) {
        list_remove(&job->queue_link);
        scheduler_enqueue(job);
    }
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
    /* A stream of late plans would keep a draining daemon from ever being idle. */
    if (job->engine->refusal.code && (job->method != METHOD_PLAN || job->is_late))
        return (int)(*err = job->engine->refusal).code;
    if (failed || (!job->is_late && plan(job, job->request ? job->request : request, err)))
        return err->code;
    if (job->method == METHOD_PLAN)
        return 0;
    bool type_is_known = !job->is_late && !graph_bounded_step(job->work.graph);
    if (job->out == OUT_BUFFER &&
        !(job->output_buffer = buffer_begin(job->session, &request->out.buffer,
                                            type_is_known ? &job->work.result : NULL, err)))
        return err->code;
    return request->has_deadline ? start_deadline(job, request->deadline_ms, err) : 0;
}

int job_submit(struct session *session, const struct job_request *request, struct error *err)
{
    struct job *job = job_new(session, request);
    if (!job)
        return error_host_memory(err);
    job->id = job->method == METHOD_PLAN ? 0 : joblog_next_id(job->engine->log);
    job->submitted_us = clock_unix_us();
    job->submitted_ns = job->waiting_since_ns = clock_ns();
    list_append(&job->engine->jobs, &job->engine_link);
    list_append(&session->jobs, &job->session_link);
    session->job_count++;
    job->engine->job_count++;

    if (job_prepare(job, request, &job->work.error)) {
        job->failed_output = job->method == METHOD_PLAN ? NULL : &request->out.buffer;
        job_finish(job);
        return 0;
    }
    job->state = JOB_WAITING;
    list_append(&session->waiting_jobs, &job->queue_link);
    review(job);
    return 0;
}
