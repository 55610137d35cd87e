#include "client/gpuctl/batch/stack.h"

#include "client/gpuctl/steps/plan.h"

#include <stdlib.h>
#include <string.h>

struct stacked_input {
    enum dtype dtype;
    bool is_text;
    bool has_one_channel; /* a grey image, or [H,W,1] */
    double full_scale;
};

static int download(const char *name, struct gpujob *gpu, void *samples, size_t bytes, struct error *err)
{
    struct gpujob_job *job = gpujob_job_new();
    struct gpujob_reply *reply;
    struct gpujob_error cause;
    gpujob_job_input_named(job, name);
    gpujob_job_output(job, samples, bytes);
    int code = gpujob_run(gpu, job, &reply, &cause) ? error_from_daemon(err, &cause) : 0;
    if (!code && reply->size != bytes)
        code = error_set(err, ERR_IO, "it was replaced while it was being read; try again");
    gpujob_reply_free(reply);
    gpujob_job_free(job);
    return code;
}

static struct array_type without_lone_channel(struct array_type type)
{
    if (type.rank == 3 && type.shape[2] == 1)
        type.shape[--type.rank] = 0;
    return type;
}

static int begin(struct input_stack *stack, const struct array_type *layer, struct error *err)
{
    size_t count = stack->items->count;
    if (layer->rank == ARRAY_MAX_RANK)
        return error_set(err, ERR_BAD_REQUEST, "it has %d axes, so a stack would have too many", layer->rank);
    if (array_bytes(layer) > ARRAY_MAX_BYTES / count)
        return error_set(err, ERR_TOO_LARGE, "a stack of %zu like it would be too large", count);
    stack->layer = *layer;
    stack->inputs = or_exit(calloc(count, sizeof *stack->inputs));
    return array_memory_reserve(stack->memory, count * array_bytes(layer), err) ? 0 : (int)err->code;
}

/* Whether a text file is i64 or f64 depends on its cells, so those two go together. */
static bool is_table_dtype(const struct stacked_input *input)
{
    return input->is_text && (input->dtype == DTYPE_I64 || input->dtype == DTYPE_F64);
}

static int check_fit(const struct input_stack *stack, const struct stacked_input *input,
                     const struct array_type *type, struct error *err)
{
    struct array_type first = without_lone_channel(stack->layer), this = without_lone_channel(*type);
    if (array_same_shape(&first, &this) &&
        (first.dtype == this.dtype || (is_table_dtype(stack->inputs) && is_table_dtype(input))))
        return 0;
    char shape[SHAPE_TEXT_SIZE], first_shape[SHAPE_TEXT_SIZE];
    return error_set(err, ERR_BAD_REQUEST, "it is %s %s, but %s is %s %s; --stack needs one dtype and shape",
                     dtype_names[type->dtype], shape_format(shape, type), stack->items->all[0].title,
                     dtype_names[first.dtype], shape_format(first_shape, &stack->layer));
}

static bool same_blob(struct blob a, struct blob b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static bool same_place(const struct metadata *a, const struct metadata *b)
{
    for (int i = 0; i < GEO_FIELD_COUNT; i++)
        if (!same_blob(a->georeferencing[i], b->georeferencing[i]))
            return false;
    return a->resolution.x == b->resolution.x && a->resolution.y == b->resolution.y &&
           a->resolution.metres == b->resolution.metres &&
           same_blob(a->stack.calibration, b->stack.calibration);
}

int stack_add(struct input_stack *stack, const struct item *item, const struct source *source,
              struct gpujob *gpu, struct error *err)
{
    size_t index = (size_t)(item - stack->items->all);
    const struct origin *origin = &source->decoded.origin;
    struct array_type type = source->decoded.type;
    if ((source->buffer && plan_buffer_type(source->buffer, gpu, &type, err)) ||
        (index == 0 && begin(stack, &type, err)))
        return err->code;
    stack->inputs[index] = (struct stacked_input){
        .dtype = type.dtype,
        .is_text = format_is_text(origin->format),
        .has_one_channel = type.rank == 2 ? origin->is_image : without_lone_channel(type).rank != type.rank,
        .full_scale = origin->full_scale};
    if (check_fit(stack, &stack->inputs[index], &type, err))
        return err->code;
    if (!same_place(&origin->metadata, &stack->source.decoded.origin.metadata))
        stack->places_differ = true;
    char *place = (char *)stack->memory->data + index * array_bytes(&type);
    if (source->buffer)
        return download(source->buffer, gpu, place, array_bytes(&type), err);
    if (array_bytes(&type) > 0)
        memcpy(place, source->decoded.samples, array_bytes(&type));
    return mapping_check(&source->mapping, err);
}

static void convert_to_floats(char *samples, size_t bytes)
{
    for (char *at = samples; at < samples + bytes; at += sizeof(double)) {
        int64_t integer;
        memcpy(&integer, at, sizeof integer);
        memcpy(at, &(double){(double)integer}, sizeof(double));
    }
}

void stack_finish(struct input_stack *stack)
{
    struct decoded *whole = &stack->source.decoded;
    struct array_type layer = without_lone_channel(stack->layer);
    size_t count = stack->items->count, bytes = array_bytes(&layer);
    for (const struct stacked_input *input = stack->inputs; input < stack->inputs + count; input++) {
        if (input->has_one_channel && layer.rank == 2)
            layer.shape[layer.rank++] = 1;
        if (input->dtype == DTYPE_F64)
            layer.dtype = whole->origin.dtype = DTYPE_F64;
        if (input->full_scale > whole->origin.full_scale)
            whole->origin.full_scale = input->full_scale;
    }
    for (size_t i = 0; i < count; i++)
        if (stack->inputs[i].dtype != layer.dtype)
            convert_to_floats((char *)stack->memory->data + i * bytes, bytes);

    whole->type = (struct array_type){.dtype = layer.dtype, .rank = layer.rank + 1, .shape = {count}};
    memcpy(whole->type.shape + 1, layer.shape, (size_t)layer.rank * sizeof *layer.shape);
    whole->samples = stack->memory->data;
    whole->in_place = false;
    whole->notes = (struct notes){0};
    stack->source.buffer = NULL;
}

void stack_release(struct input_stack *stack)
{
    source_close(&stack->source);
    free(stack->inputs);
}
