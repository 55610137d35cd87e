#include "client/lib/job.h"

#include "client/lib/types.h"

struct gpujob_job *gpujob_job_new(void)
{
    return calloc(1, sizeof(struct gpujob_job));
}

void gpujob_job_free(struct gpujob_job *job)
{
    if (!job)
        return;
    for (int i = 0; i < job->steps; i++)
        gpujob_params_free(job->step[i]);
    free(job->options.packed.data);
    free(job);
}

/* NULL after a mistake. `type` is NULL for a buffer. */
static struct place *add_input(struct gpujob_job *job, struct place place, const struct gpujob_type *type)
{
    if (!job || job->array_mistake.code)
        return NULL;
    if (job->places.inputs == MAX_INPUTS) {
        error_format(&job->array_mistake, ERR_BAD_REQUEST, "a job takes at most %d inputs", MAX_INPUTS);
        return NULL;
    }
    if (type && gj_type_import(&place.type, type, &job->array_mistake))
        return NULL;
    place.size = type ? array_bytes(&place.type) : 0;
    struct place *input = &job->places.input[job->places.inputs++];
    *input = place;
    return input;
}

static void set_name(struct gpujob_job *job, struct place *place, const char *name)
{
    size_t length = strlen(name);
    place->named = true;
    if (length <= MAX_NAME_BYTES)
        memcpy(place->name, name, length + 1);
    else if (!job->array_mistake.code)
        error_format(&job->array_mistake, ERR_BAD_REQUEST,
                     "the name \"%.80s\" has %zu bytes; the limit is %d", name, length, MAX_NAME_BYTES);
}

void gpujob_job_input(struct gpujob_job *job, const struct gpujob_type *type, const void *data)
{
    add_input(job, (struct place){.kind = PLACE_MEMORY, .data = (void *)data}, type);
}

void gpujob_job_input_region(struct gpujob_job *job, const struct gpujob_type *type, uint64_t region,
                             uint64_t offset)
{
    add_input(job, (struct place){.kind = PLACE_REGION, .id = region, .offset = offset}, type);
}

void gpujob_job_input_buffer(struct gpujob_job *job, uint64_t buffer)
{
    add_input(job, (struct place){.kind = PLACE_BUFFER, .id = buffer}, NULL);
}

void gpujob_job_input_named(struct gpujob_job *job, const char *name)
{
    struct place *input = add_input(job, (struct place){.kind = PLACE_BUFFER}, NULL);
    if (input)
        set_name(job, input, name ? name : "");
}

void gpujob_job_clear_arrays(struct gpujob_job *job)
{
    if (!job)
        return;
    job->places.inputs = 0;
    job->places.output = (struct place){.kind = PLACE_REPLY};
    job->array_mistake.code = ERR_NONE;
}

struct gpujob_params *gpujob_job_step(struct gpujob_job *job, const char *op)
{
    if (!job || job->step_mistake.code)
        return NULL;
    if (job->steps == MAX_STEPS) {
        error_format(&job->step_mistake, ERR_BAD_REQUEST, "a job takes at most %d steps", MAX_STEPS);
        return NULL;
    }
    struct gpujob_params *step = gpujob_params_new();
    if (step)
        job->step[job->steps++] = step;
    else
        (void)gj_out_of_memory(&job->step_mistake);
    gpujob_params_string(step, "op", op);
    return step;
}

struct gpujob_params *gpujob_job_options(struct gpujob_job *job)
{
    return job ? &job->options : NULL;
}

void gpujob_job_output(struct gpujob_job *job, void *data, size_t size)
{
    if (job)
        job->places.output = (struct place){.kind = PLACE_MEMORY, .data = data, .size = size};
}

void gpujob_job_output_region(struct gpujob_job *job, uint64_t region, uint64_t offset)
{
    if (job)
        job->places.output = (struct place){.kind = PLACE_REGION, .id = region, .offset = offset};
}

void gpujob_job_output_buffer(struct gpujob_job *job, const char *name)
{
    if (!job)
        return;
    job->places.output = (struct place){.kind = PLACE_BUFFER};
    if (name)
        set_name(job, &job->places.output, name);
}

int gj_job_check(const struct gpujob_job *job, struct error *err)
{
    if (!job)
        return gj_out_of_memory(err);
    const struct error *mistake = job->array_mistake.code ? &job->array_mistake : &job->step_mistake;
    if (mistake->code) {
        *err = *mistake;
        return (int)err->code;
    }
    for (int i = 0; i < job->steps; i++)
        if (gj_params_check(job->step[i], err))
            return (int)err->code;
    return gj_params_check(&job->options, err);
}

/* A map whose header counts `more_pairs` that the caller goes on to write. */
static void pack_input(msgpack_packer *packer, const struct place *input, size_t more_pairs)
{
    if (input->kind == PLACE_BUFFER) {
        msgpack_pack_map(packer, 1 + more_pairs);
        if (input->named)
            pack_key_string(packer, "buffer", input->name);
        else
            pack_key_uint(packer, "buffer", input->id);
    } else if (input->kind == PLACE_REGION) {
        msgpack_pack_map(packer, 4 + more_pairs);
        pack_array_type(packer, &input->type);
        pack_key_uint(packer, "region", input->id);
        pack_key_uint(packer, "offset", input->offset);
    } else {
        msgpack_pack_map(packer, 3 + more_pairs);
        pack_array_type(packer, &input->type);
        pack_string(packer, "data");
        msgpack_pack_bin_with_body(packer, input->data, input->size);
    }
}

static bool stays_in_daemon(const struct place *output)
{
    return output->kind == PLACE_REGION || output->kind == PLACE_BUFFER;
}

static void pack_output(msgpack_packer *packer, const struct place *output)
{
    if (output->kind == PLACE_REGION) {
        bool is_window = output->data != NULL; /* on the caller's memory, which may hold more after it */
        pack_key_map(packer, "out", 3 + is_window);
        pack_key_string(packer, "to", "region");
        pack_key_uint(packer, "region", output->id);
        pack_key_uint(packer, "offset", output->offset);
        if (is_window)
            pack_key_uint(packer, "room", output->size);
    } else if (output->kind == PLACE_BUFFER) {
        pack_key_map(packer, "out", 1 + output->named);
        pack_key_string(packer, "to", "buffer");
        if (output->named)
            pack_key_string(packer, "name", output->name);
    }
}

static void pack_method(msgpack_packer *packer, const char *method)
{
    pack_string(packer, method);
    msgpack_pack_array(packer, 1);
}

/* Opens the params with the options and the steps, up to the list of inputs. */
static void pack_work(struct bytes *out, const struct gpujob_job *job, size_t more_pairs)
{
    msgpack_packer packer = gj_bytes_packer(out);
    gj_params_pack(out, &job->options, 2 + more_pairs);
    pack_key_array(&packer, "steps", (size_t)job->steps);
    for (int i = 0; i < job->steps; i++)
        gj_params_pack(out, job->step[i], 0);
    pack_key_array(&packer, "in", (size_t)job->places.inputs);
}

void gj_job_pack(struct bytes *out, const struct gpujob_job *job, const struct places *places)
{
    msgpack_packer packer = gj_bytes_packer(out);
    const struct place *first = &places->input[0], *output = &places->output;
    /* Plain transfers go by their own methods, which the job log shows. */
    bool transfer = job->steps == 0 && places->inputs == 1 && job->options.pairs == 0;
    if (transfer && first->kind != PLACE_BUFFER && output->kind == PLACE_BUFFER) {
        pack_method(&packer, "upload");
        pack_input(&packer, first, output->named);
        if (output->named)
            pack_key_string(&packer, "name", output->name);
        return;
    }
    if (transfer && first->kind == PLACE_BUFFER && output->kind != PLACE_BUFFER) {
        pack_method(&packer, "download");
        pack_input(&packer, first, stays_in_daemon(output));
    } else {
        pack_method(&packer, "submit");
        pack_work(out, job, stays_in_daemon(output));
        for (int i = 0; i < places->inputs; i++)
            pack_input(&packer, &places->input[i], 0);
    }
    pack_output(&packer, output);
}

void gj_job_pack_plan(struct bytes *out, const struct gpujob_job *job)
{
    msgpack_packer packer = gj_bytes_packer(out);
    pack_method(&packer, "plan");
    pack_work(out, job, 0);
    for (int i = 0; i < job->places.inputs; i++) {
        const struct place *input = &job->places.input[i];
        if (input->kind == PLACE_BUFFER) {
            pack_input(&packer, input, 0);
        } else {
            msgpack_pack_map(&packer, 2);
            pack_array_type(&packer, &input->type);
        }
    }
}
