#include "daemon/jobs/resolve.h"

#include "daemon/jobs/buffer.h"
#include "daemon/jobs/engine.h"
#include "daemon/jobs/region.h"

#include <inttypes.h>
#include <stdlib.h>

static int take_label(struct job *job, struct text label, struct error *err)
{
    if (!label.data)
        return 0;
    if (!(job->label = malloc(label.size + 1)))
        return error_host_memory(err);
    text_copy_utf8(job->label, label.size + 1, label);
    return 0;
}

static int take_data(struct job *job, size_t index, const struct job_request *request, struct error *err)
{
    const struct source_request *source = &request->inputs[index];
    struct host_span *host = &job->work.inputs[index].host;
    *host = (struct host_span){.memory = (char *)source->data.data, .bytes = source->data.size};
    if (source->data_is_in_message && request->message->data) {
        job->message = request->message->data;
        job->request_bytes += request->message->bytes;
        request->message->data = NULL;
    }
    if (source->data_is_in_message && job->message)
        return 0;
    if (!(host->memory = job->input_copies[index] = malloc(MAX(host->bytes, 1))))
        return error_host_memory(err);
    memcpy(host->memory, source->data.data, host->bytes);
    job->request_bytes += host->bytes;
    return 0;
}

static int resolve_input(struct job *job, size_t index, const struct job_request *request,
                         struct graph_input *found, struct error *err)
{
    const struct source_request *source = &request->inputs[index];
    struct work_input *input = &job->work.inputs[index];
    input->resident = source->kind == SOURCE_BUFFER;
    if (input->resident && !(job->input_buffers[index] = buffer_get(job->session, &source->buffer, err)))
        return err->code;
    *found = (struct graph_input){input->resident ? job->input_buffers[index]->type : source->type,
                                  input->resident};
    input->bytes = array_bytes(&found->type);

    if (source->kind == SOURCE_REGION &&
        !(job->input_regions[index] =
              region_use(job->session, source->range, input->bytes, false, &input->host, err)))
        return err->code;
    return source->kind == SOURCE_DATA ? take_data(job, index, request, err) : 0;
}

static int check_inline_size(const struct job *job, struct error *err)
{
    uint64_t bytes = array_bytes(&job->work.result), count = array_count(&job->work.result);
    if (job->out == OUT_DATA && bytes > MAX_DATA_BYTES)
        return error_set(
            err, ERR_TOO_LARGE,
            "the result is %" PRIu64 " bytes, and data holds 64 MiB; send it to a region or a buffer", bytes);
    if (job->out == OUT_VALUES && count > MAX_VALUES)
        return error_set(err, ERR_TOO_LARGE,
                         "the result has %" PRIu64 " values, and the limit is %d; ask for data", count,
                         MAX_VALUES);
    return 0;
}

static int resolve_output(struct job *job, const struct output_request *out, struct error *err)
{
    struct work *work = &job->work;
    uint64_t bytes = array_bytes(&work->result);
    job->out = out->to;
    work->output = out->to == OUT_BUFFER ? OUTPUT_KEPT : out->to == OUT_REGION ? OUTPUT_SPAN : OUTPUT_HEAP;
    /* A plan is how a client learns that it needs something else than the default. */
    if (out->to != OUT_REGION)
        return job->method == METHOD_PLAN && !out->given ? 0 : check_inline_size(job, err);

    if (!(job->output_region = region_use(job->session, out->range, bytes, true, &work->host, err)))
        return err->code;
    if (bytes > out->room)
        return error_set(err, ERR_TOO_LARGE,
                         "the result has %" PRIu64 " bytes; the output has room for %" PRIu64, bytes,
                         out->room);
    return 0;
}

int job_resolve(struct job *job, const struct job_request *request, struct error *err)
{
    struct work *work = &job->work;
    struct graph_request graph = {.steps = request->steps,
                                  .step_count = request->step_count,
                                  .result_is_kept = request->out.to == OUT_BUFFER};
    job->priority = request->priority;
    int failed = take_label(job, request->label, err);
    while (!failed && graph.input_count < request->input_count) {
        failed = resolve_input(job, graph.input_count, request, &graph.inputs[graph.input_count], err);
        graph.input_count += !failed;
    }
    work->input_count = graph.input_count;
    if (!failed && request->refusal)
        failed = (int)(*err = *request->refusal).code;

    /* Even then, for the log. */
    if (!(job->plan = plan_get(&job->engine->plans, &graph, request->written_steps)))
        return error_host_memory(err);
    if (failed || plan_make(job->plan, &graph, &job->engine->device->target, err))
        return err->code;
    job->request_bytes += plan_host_bytes(job->plan);
    work->graph = &job->plan->graph;
    work->result = *graph_result(work->graph);
    return resolve_output(job, &request->out, err);
}
