#include "daemon/jobs/decode.h"

#include "daemon/jobs/buffer.h"
#include "daemon/jobs/engine.h"
#include "daemon/jobs/region.h"
#include "daemon/jobs/source.h"
#include "protocol/unpack.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_DEADLINE_MS 1e12

static bool is_list(const msgpack_object *object, uint32_t least, uint32_t most)
{
    return object && object->type == MSGPACK_OBJECT_ARRAY && object->via.array.size >= least &&
           object->via.array.size <= most;
}

static int decode_label(struct job *job, const msgpack_object *label, struct error *err)
{
    struct text text;
    if (!label)
        return 0;
    if (!unpack_text(label, &text) || text.size > MAX_LABEL_BYTES)
        return unpack_refuse(err, "label", label, "a string of at most 256 bytes");
    if (!(job->label = malloc(text.size + 1)))
        return error_host_memory(err);
    text_copy_utf8(job->label, text.size + 1, text);
    return 0;
}

static int decode_choice(const msgpack_object *object, const char *key, const char *const *choices,
                         int *choice, struct error *err)
{
    struct text text;
    if (!object)
        return 0;
    *choice = unpack_text(object, &text) ? text_find(text, choices) : -1;
    return *choice >= 0 ? 0 : unpack_refuse_choice(err, key, object, choices);
}

static int decode_scheduling(struct job *job, const msgpack_object *priority, const msgpack_object *deadline,
                             struct job_options *options, struct error *err)
{
    static const char *const priorities[] = {"low", "normal", "high", NULL};
    int chosen = PRIORITY_NORMAL;
    if (decode_choice(priority, "priority", priorities, &chosen, err))
        return err->code;
    job->priority = (enum priority)chosen;

    options->has_deadline = deadline != NULL;
    if (deadline && !(unpack_double(deadline, &options->deadline_ms) && options->deadline_ms >= 0))
        return unpack_refuse(err, "deadline_ms", deadline, "a number from 0 up");
    options->deadline_ms = MIN(options->deadline_ms, MAX_DEADLINE_MS);
    return 0;
}

static int decode_steps(struct job *job, const msgpack_object *steps, struct error *err)
{
    struct work *work = &job->work;
    if (steps) {
        if (plan_make(job->plan, steps, &job->engine->device->target, err))
            return err->code;
        work->steps = job->plan->steps;
        work->step_count = job->plan->step_count;
        job->request_bytes += job->plan->bytes;
    }
    work->result = work->step_count > 0 ? work->steps[work->step_count - 1].result : job->input_types[0];
    return 0;
}

static int decode_inputs(struct job *job, struct request *request, const msgpack_object *in,
                         struct error *err)
{
    if (!is_list(in, 1, MAX_INPUTS))
        return unpack_refuse(err, "in", in, "a list of 1 to 4 sources");
    for (uint32_t i = 0; i < in->via.array.size; i++)
        if (source_decode(job, request, &in->via.array.ptr[i], NULL, err))
            return err->code;
    return 0;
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

static int check_room(const msgpack_object *object, uint64_t bytes, struct error *err)
{
    uint64_t room = UINT64_MAX;
    if (object && !unpack_uint(object, &room))
        return unpack_refuse(err, "room", object, "an integer from 0 up");
    if (bytes > room)
        return error_set(err, ERR_TOO_LARGE,
                         "the result has %" PRIu64 " bytes; the output has room for %" PRIu64, bytes, room);
    return 0;
}

static int decode_out(struct job *job, const msgpack_object *out, struct job_options *options,
                      struct error *err)
{
    static const char *const targets[] = {"data", "values", "buffer", "region", NULL};
    static const char *const keys[][5] = {
        [OUT_DATA] = {"to"},
        [OUT_VALUES] = {"to"},
        [OUT_BUFFER] = {"to", "name"},
        [OUT_REGION] = {"to", "region", "offset", "room"},
    };
    const msgpack_object *fields[4];
    struct work *work = &job->work;
    int to = OUT_DATA;
    if (decode_choice(unpack_find(out, "to"), "out.to", targets, &to, err) ||
        unpack_fields(out, "out", keys[to], fields, err))
        return err->code;
    job->out = (enum job_out)to;

    if (job->out == OUT_BUFFER) {
        work->output = OUTPUT_KEPT;
        return fields[1] ? buffer_read_name(fields[1], &options->buffer_key, err) : 0;
    }
    if (job->out == OUT_REGION) {
        struct region *region = region_find(job->session, fields[1], err);
        if (!region || region_use(region, fields[2], array_bytes(&work->result), true, &work->host, err))
            return err->code;
        work->output = OUTPUT_SPAN;
        job->output_region = region;
        return check_room(fields[3], work->host.bytes, err);
    }
    work->output = OUTPUT_HEAP;
    /* A plan is how a client learns that it needs something else than the default. */
    return job->method == METHOD_PLAN && !out ? 0 : check_inline_size(job, err);
}

static int decode_submit(struct job *job, struct request *request, struct job_options *options,
                         struct error *err)
{
    enum { IN, STEPS, OUT, PRIORITY, DEADLINE, LABEL, FIELD_COUNT };
    static const char *const keys[] = {"in", "steps", "out", "priority", "deadline_ms", "label", NULL};
    const msgpack_object *fields[FIELD_COUNT];
    if (unpack_fields(request->params, "params", keys, fields, err) || decode_label(job, fields[LABEL], err))
        return err->code;
    if (fields[STEPS] && !is_list(fields[STEPS], 0, MAX_STEPS))
        return unpack_refuse(err, "steps", fields[STEPS], "a list of 0 to 16 steps");

    int failed = decode_inputs(job, request, fields[IN], err);
    /* Even then, for the log. */
    if (fields[STEPS] &&
        !(job->plan = plan_get(&job->engine->plans, fields[STEPS], job->input_types, job->work.input_count)))
        return error_host_memory(err);
    if (failed || decode_scheduling(job, fields[PRIORITY], fields[DEADLINE], options, err) ||
        decode_steps(job, fields[STEPS], err))
        return err->code;
    return decode_out(job, fields[OUT], options, err);
}

static int decode_upload(struct job *job, struct request *request, struct job_options *options,
                         struct error *err)
{
    const msgpack_object *name;
    if (source_decode(job, request, request->params, &name, err))
        return err->code;
    job->out = OUT_BUFFER;
    job->work.output = OUTPUT_KEPT;
    job->work.result = job->input_types[0];
    return name ? buffer_read_name(name, &options->buffer_key, err) : 0;
}

static int decode_download(struct job *job, struct request *request, struct job_options *options,
                           struct error *err)
{
    static const char *const keys[] = {"buffer", "out", NULL};
    const msgpack_object *fields[2];
    if (unpack_fields(request->params, "params", keys, fields, err) || source_add_buffer(job, fields[0], err))
        return err->code;
    job->work.result = job->input_types[0];
    return decode_out(job, fields[1], options, err);
}

int job_decode(struct job *job, struct request *request, struct job_options *options, struct error *err)
{
    *options = (struct job_options){0};
    if (job->method == METHOD_UPLOAD)
        return decode_upload(job, request, options, err);
    if (job->method == METHOD_DOWNLOAD)
        return decode_download(job, request, options, err);
    return decode_submit(job, request, options, err);
}
