#include "daemon/jobs/source.h"

#include "daemon/jobs/buffer.h"
#include "daemon/jobs/region.h"
#include "protocol/unpack.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum field { NAME, DTYPE, SHAPE, DATA, VALUES, BUFFER, REGION, OFFSET, FIELD_COUNT };

/* The input being added. */
static struct work_input *next_input(struct job *job)
{
    return &job->work.inputs[job->work.input_count];
}

static struct array_type *next_type(struct job *job)
{
    return &job->input_types[job->work.input_count];
}

static int add_input(struct job *job)
{
    next_input(job)->bytes = array_bytes(next_type(job));
    job->work.input_count++;
    return 0;
}

int source_add_buffer(struct job *job, const msgpack_object *key, struct error *err)
{
    struct registry_entry entry;
    struct buffer *buffer;
    if (buffer_read_key(key, &entry, err) || !(buffer = buffer_get(job->session, &entry, err)))
        return err->code;
    job->input_buffers[job->work.input_count] = buffer;
    *next_type(job) = buffer->type;
    next_input(job)->resident = true;
    return add_input(job);
}

/* Host memory that the job owns, for the input's bytes. */
static char *allocate_input(struct job *job, struct error *err)
{
    uint64_t bytes = array_bytes(next_type(job));
    char *memory = job->input_copies[job->work.input_count] = malloc(MAX(bytes, 1));
    if (!memory)
        (void)error_host_memory(err);
    job->request_bytes += bytes;
    next_input(job)->host = (struct host_span){.memory = memory, .bytes = bytes};
    return memory;
}

static int add_data(struct job *job, struct request *request, const msgpack_object *object, struct error *err)
{
    const struct array_type *type = next_type(job);
    struct text data;
    char shape[SHAPE_TEXT_SIZE];
    if (!unpack_text(object, &data))
        return unpack_refuse(err, "data", object, "bytes");
    if (data.size != array_bytes(type))
        return error_set(err, ERR_BAD_REQUEST, "data has %zu bytes, but %s %s takes %" PRIu64, data.size,
                         dtype_names[type->dtype], shape_format(shape, type), array_bytes(type));

    if (request->block) {
        job->message = request->block;
        job->request_bytes += request->block_bytes;
        request->block = NULL;
    }
    if (job->message) {
        next_input(job)->host = (struct host_span){.memory = (char *)data.data, .bytes = data.size};
        return add_input(job);
    }
    char *copy = allocate_input(job, err);
    if (!copy)
        return err->code;
    memcpy(copy, data.data, data.size);
    return add_input(job);
}

/* False unless the number is a whole one within the dtype. */
static bool store_integer(char *to, enum dtype dtype, const msgpack_object *number)
{
    uint64_t positive;
    int64_t negative;
    double real;
    __int128_t value;
    if (unpack_uint(number, &positive))
        value = positive;
    else if (unpack_int(number, &negative))
        value = negative;
    else if (unpack_double(number, &real) && fabs(real) <= 0x1p64 && real == floor(real))
        value = (__int128_t)real;
    else
        return false;

    __int128_t range = (__int128_t)1 << (8 * dtype_size(dtype)),
               least = dtype_is_signed(dtype) ? -range / 2 : 0;
    memcpy(to, &value, dtype_size(dtype));
    return value >= least && value < least + range;
}

/* False for a finite number that the dtype would make infinite. */
static bool store_float(char *to, enum dtype dtype, const msgpack_object *number)
{
    double real;
    if (!unpack_double(number, &real))
        return false;
    float narrow = (float)real;
    memcpy(to, dtype == DTYPE_F32 ? (void *)&narrow : (void *)&real, dtype_size(dtype));
    return dtype == DTYPE_F64 || !isinf(narrow) || isinf(real);
}

static int add_values(struct job *job, const msgpack_object *const *fields, struct error *err)
{
    struct array_type *type = next_type(job);
    char shape[SHAPE_TEXT_SIZE], found[VALUE_TEXT_SIZE];
    if (fields[VALUES]->type != MSGPACK_OBJECT_ARRAY)
        return unpack_refuse(err, "values", fields[VALUES], "a flat list of numbers");
    const msgpack_object_array *values = &fields[VALUES]->via.array;
    *type = (struct array_type){.rank = 1, .shape = {values->size}};
    if (fields[SHAPE] ? unpack_array_type(fields[DTYPE], fields[SHAPE], type, err)
                      : unpack_dtype(fields[DTYPE], &type->dtype, err))
        return err->code;
    if (values->size != array_count(type))
        return error_set(err, ERR_BAD_REQUEST,
                         "there are %" PRIu32 " values, but the shape %s takes %" PRIu64, values->size,
                         shape_format(shape, type), array_count(type));

    char *to = allocate_input(job, err);
    if (!to)
        return err->code;
    for (uint32_t i = 0; i < values->size; i++, to += dtype_size(type->dtype))
        if (!(dtype_is_float(type->dtype) ? store_float : store_integer)(to, type->dtype, &values->ptr[i]))
            return error_set(err, ERR_BAD_REQUEST,
                             "values[%" PRIu32 "] is %s; it must be a number that %s holds", i,
                             unpack_describe(found, &values->ptr[i]), dtype_names[type->dtype]);
    return add_input(job);
}

static int add_region(struct job *job, const msgpack_object *const *fields, struct error *err)
{
    struct region *region = region_find(job->session, fields[REGION], err);
    if (!region ||
        region_use(region, fields[OFFSET], array_bytes(next_type(job)), false, &next_input(job)->host, err))
        return err->code;
    job->input_regions[job->work.input_count] = region;
    return add_input(job);
}

int source_decode(struct job *job, struct request *request, const msgpack_object *source,
                  const msgpack_object **name, struct error *err)
{
    static const char *const keys[] = {"name",   "dtype",  "shape",  "data", "values",
                                       "buffer", "region", "offset", NULL};
    const msgpack_object *fields[FIELD_COUNT];
    int first = name ? NAME : DTYPE;
    if (unpack_fields(source, name ? "params" : "a source", keys + first, fields + first, err))
        return err->code;
    if (name)
        *name = fields[NAME];

    int kinds = !!fields[DATA] + !!fields[VALUES] + !!fields[BUFFER] + !!fields[REGION];
    if (kinds > 1 || (kinds == 0 && job->method != METHOD_PLAN))
        return error_set(err, ERR_BAD_REQUEST,
                         "a source has %d of data, values, buffer and region; it needs one", kinds);
    if (fields[OFFSET] && !fields[REGION])
        return error_set(err, ERR_BAD_REQUEST, "a source has an offset but no region; leave it out");
    if (fields[BUFFER] && (fields[DTYPE] || fields[SHAPE]))
        return error_set(err, ERR_BAD_REQUEST, "a buffer has its own dtype and shape; leave them out");

    if (fields[BUFFER])
        return source_add_buffer(job, fields[BUFFER], err);
    if (fields[VALUES])
        return add_values(job, fields, err);
    if (unpack_array_type(fields[DTYPE], fields[SHAPE], next_type(job), err))
        return err->code;
    if (fields[DATA])
        return add_data(job, request, fields[DATA], err);
    return fields[REGION] ? add_region(job, fields, err) : add_input(job);
}
