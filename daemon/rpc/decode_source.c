#include "daemon/rpc/decode_source.h"

#include "daemon/base/basics.h"
#include "daemon/rpc/decode_step.h"
#include "protocol/half.h"
#include "protocol/unpack.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#define MAX_OFFSET (UINT64_C(1) << 62)

/* Of an array's keys, a file's and a batch's. The first is `name` in an upload, and `steps` in an item. */
enum array_field { EXTRA, DTYPE, SHAPE, DATA, VALUES, BUFFER, REGION, OFFSET };
enum file_field {
    CODEC = 1,
    FILE_DATA,
    FILE_REGION,
    FILE_OFFSET,
    LENGTH,
    RGB,
    ORIENT,
    STRICT,
    FILE_FIELD_COUNT
};
enum batch_field { BATCH = 1, ON_ERROR };

/* A map that is being decoded. */
struct source_map {
    const msgpack_object *object;
    const char *what, *extra_key;                   /* which is NULL for none */
    const msgpack_object *fields[FILE_FIELD_COUNT]; /* a file has the most */
};

static bool is_buffer_name(struct text name)
{
    for (const char *at = name.data; at < name.data + name.size; at++)
        if (!isalnum((unsigned char)*at) && *at != '_' && *at != '.' && *at != '-')
            return false;
    return name.size > 0;
}

int decode_buffer_name(const msgpack_object *object, struct registry_entry *key, struct error *err)
{
    struct text name;
    if (!unpack_text(object, &name) || name.size > MAX_NAME_BYTES || !is_buffer_name(name))
        return unpack_refuse(err, "the buffer's name", object, "1 to 64 letters, digits, '_', '.' or '-'");
    key->id = 0;
    memcpy(key->name, name.data, name.size);
    key->name[name.size] = '\0';
    return 0;
}

int decode_buffer_key(const msgpack_object *object, struct registry_entry *key, struct error *err)
{
    struct text name;
    key->name[0] = '\0';
    if (unpack_text(object, &name))
        return decode_buffer_name(object, key, err);
    return unpack_uint(object, &key->id) ? 0 : unpack_refuse(err, "buffer", object, "an id or a name");
}

int decode_region_range(const msgpack_object *region, const msgpack_object *offset,
                        struct region_range *range, struct error *err)
{
    range->offset = 0;
    if (!unpack_uint(region, &range->region))
        return unpack_refuse(err, "region", region, "an id that attach gave");
    if (offset && (!unpack_uint(offset, &range->offset) || range->offset > MAX_OFFSET))
        return unpack_refuse(err, "offset", offset, "an integer from 0 to 2^62");
    return 0;
}

static int decode_data(const msgpack_object *object, struct source_request *source, struct error *err)
{
    const struct array_type *type = &source->type;
    char shape[SHAPE_TEXT_SIZE];
    if (!unpack_text(object, &source->data))
        return unpack_refuse(err, "data", object, "bytes");
    if (source->data.size != array_bytes(type))
        return error_set(err, ERR_BAD_REQUEST, "data has %zu bytes, but %s %s takes %" PRIu64,
                         source->data.size, dtype_names[type->dtype], shape_format(shape, type),
                         array_bytes(type));
    return 0;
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
    if (dtype_is_half(dtype)) {
        uint16_t half = dtype == DTYPE_F16 ? f16_of_f64(real) : bf16_of_f64(real);
        memcpy(to, &half, sizeof half);
        return !isinf(dtype == DTYPE_F16 ? f32_of_f16(half) : f32_of_bf16(half)) || isinf(real);
    }
    float narrow = (float)real;
    memcpy(to, dtype == DTYPE_F32 ? (void *)&narrow : (void *)&real, dtype_size(dtype));
    return dtype == DTYPE_F64 || !isinf(narrow) || isinf(real);
}

static int decode_values(const msgpack_object *const *fields, struct source_request *source,
                         msgpack_zone *zone, struct error *err)
{
    struct array_type *type = &source->type;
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

    char *to = msgpack_zone_malloc(zone, array_bytes(type) + 1);
    if (!to)
        return error_host_memory(err);
    source->data = (struct text){to, array_bytes(type)};
    for (uint32_t i = 0; i < values->size; i++, to += dtype_size(type->dtype))
        if (!(dtype_is_float(type->dtype) ? store_float : store_integer)(to, type->dtype, &values->ptr[i]))
            return error_set(err, ERR_BAD_REQUEST,
                             "values[%" PRIu32 "] is %s; it must be a number that %s holds", i,
                             unpack_describe(found, &values->ptr[i]), dtype_names[type->dtype]);
    return 0;
}

/* `keys` starts with a place for the extra one. */
static int read_fields(struct source_map *map, const char **keys, struct error *err)
{
    int first = !(keys[EXTRA] = map->extra_key);
    return unpack_fields(map->object, map->what, keys + first, map->fields + first, err);
}

static int decode_array(struct source_map *map, struct source_request *source, bool for_plan,
                        msgpack_zone *zone, struct error *err)
{
    const char *keys[] = {NULL, "dtype", "shape", "data", "values", "buffer", "region", "offset", NULL};
    const msgpack_object *const *fields = map->fields;
    if (read_fields(map, keys, err))
        return err->code;
    int kinds = !!fields[DATA] + !!fields[VALUES] + !!fields[BUFFER] + !!fields[REGION];
    if (kinds > 1 || (kinds == 0 && !for_plan))
        return error_set(err, ERR_BAD_REQUEST,
                         "a source has %d of data, values, buffer and region; it needs one", kinds);
    if (fields[OFFSET] && !fields[REGION])
        return error_set(err, ERR_BAD_REQUEST, "a source has an offset but no region; leave it out");
    if (fields[BUFFER] && (fields[DTYPE] || fields[SHAPE]))
        return error_set(err, ERR_BAD_REQUEST, "a buffer has its own dtype and shape; leave them out");

    source->kind = fields[BUFFER]   ? SOURCE_BUFFER
                   : fields[REGION] ? SOURCE_REGION
                   : kinds          ? SOURCE_DATA
                                    : SOURCE_TYPE_ONLY;
    source->data_is_in_message = fields[DATA] != NULL;
    if (fields[BUFFER])
        return decode_buffer_key(fields[BUFFER], &source->buffer, err);
    if (fields[VALUES])
        return decode_values(fields, source, zone, err);
    if (unpack_array_type(fields[DTYPE], fields[SHAPE], &source->type, err))
        return err->code;
    if (fields[DATA])
        return decode_data(fields[DATA], source, err);
    return fields[REGION] ? decode_region_range(fields[REGION], fields[OFFSET], &source->range, err) : 0;
}

int decode_codec(const msgpack_object *object, struct error *err)
{
    struct text codec;
    return unpack_text(object, &codec) && text_is(codec, "jpeg")
               ? 0
               : unpack_refuse(err, "codec", object, "jpeg");
}

static int decode_file(struct source_map *map, struct source_request *source, struct error *err)
{
    const char *keys[] = {NULL,     "codec", "data",   "region", "offset",
                          "length", "rgb",   "orient", "strict", NULL};
    const msgpack_object *const *fields = map->fields;
    if (read_fields(map, keys, err) || decode_codec(fields[CODEC], err))
        return err->code;
    source->is_jpeg = source->jpeg.orient = true;
    source->type = (struct array_type){DTYPE_U8, .rank = 1};
    bool *flags[] = {&source->jpeg.rgb, &source->jpeg.orient, &source->jpeg.strict};
    for (int key = RGB; key <= STRICT; key++)
        if (fields[key] && !unpack_bool(fields[key], flags[key - RGB]))
            return unpack_refuse(err, keys[key], fields[key], "true or false");
    if (!fields[FILE_DATA] == !fields[FILE_REGION] ||
        (fields[FILE_DATA] && (fields[FILE_OFFSET] || fields[LENGTH])))
        return error_set(err, ERR_BAD_REQUEST, "a file needs either data, or a region and a length");

    source->kind = fields[FILE_DATA] ? SOURCE_DATA : SOURCE_REGION;
    source->data_is_in_message = fields[FILE_DATA] != NULL;
    if (fields[FILE_DATA])
        return unpack_text(fields[FILE_DATA], &source->data)
                   ? 0
                   : unpack_refuse(err, "data", fields[FILE_DATA], "bytes");
    if (!unpack_uint(fields[LENGTH], &source->type.shape[0]) || source->type.shape[0] > ARRAY_MAX_BYTES)
        return unpack_refuse(err, "length", fields[LENGTH], "the file's size in bytes");
    return decode_region_range(fields[FILE_REGION], fields[FILE_OFFSET], &source->range, err);
}

static int decode_single(struct job_request *job, struct source_map *map, struct source_request *source,
                         msgpack_zone *zone, struct error *err)
{
    if (unpack_find(map->object, "codec") ? decode_file(map, source, err)
                                          : decode_array(map, source, job->method == METHOD_PLAN, zone, err))
        return err->code;
    job->has_values |= source->kind == SOURCE_DATA && !source->data_is_in_message;
    job->text_bytes -= source->data_is_in_message ? source->data.size : 0;
    return 0;
}

static int decode_item(struct job_request *job, const msgpack_object *object, struct source_request *item,
                       msgpack_zone *zone, struct error *err)
{
    struct source_map map = {object, "an item", .extra_key = "steps"};
    *item = (struct source_request){0};
    if (decode_single(job, &map, item, zone, err))
        return unpack_find(object, "batch")
                   ? error_set(err, ERR_BAD_REQUEST, "an item may not be a batch itself")
                   : (int)err->code;
    const msgpack_object *steps = item->undecoded_steps = map.fields[EXTRA];
    if (steps && check_step_list(steps, err))
        return err->code;
    job->item_step_count += item->step_count = steps ? steps->via.array.size : 0;
    return 0;
}

static int decode_batch(struct job_request *job, struct source_map *map, struct source_request *source,
                        msgpack_zone *zone, struct error *err)
{
    static const char *const ways[] = {"fail", "zero", NULL};
    if (read_fields(map, (const char *[]){NULL, "batch", "on_error", NULL}, err))
        return err->code;
    const msgpack_object *list = map->fields[BATCH], *on_error = map->fields[ON_ERROR];
    struct text way = text_of(ways[0]);
    if (on_error && (!unpack_text(on_error, &way) || text_find(way, ways) < 0))
        return unpack_refuse_choice(err, "on_error", on_error, ways);
    size_t count = list->type == MSGPACK_OBJECT_ARRAY ? list->via.array.size : 0;
    if (count == 0 || count > MAX_BATCH_ITEMS) {
        (void)unpack_refuse(err, "batch", list, "a list of 1 to 4096 items");
        return (int)(err->code = count > 0 ? ERR_TOO_LARGE : ERR_BAD_REQUEST);
    }

    struct source_request *items = msgpack_zone_malloc(zone, count * sizeof *items);
    if (!items)
        return error_host_memory(err);
    *source = (struct source_request){SOURCE_BATCH, .items = items, .item_count = count,
                                      .gives_zeros = text_is(way, "zero")};
    job->item_count += count;
    for (size_t i = 0; i < count; i++)
        if (decode_item(job, &list->via.array.ptr[i], &items[i], zone, err))
            return error_set(err, err->code, "item %zu: %s", i, err->message);
    if (job->step_count + job->item_step_count > MAX_JOB_STEPS)
        return error_set(err, ERR_TOO_LARGE,
                         "the job has over %d steps with those of its items; split its batch", MAX_JOB_STEPS);
    return 0;
}

int decode_input(struct job_request *job, const msgpack_object *object, const msgpack_object **name,
                 msgpack_zone *zone, struct error *err)
{
    struct source_map map = {object, name ? "params" : "a source", .extra_key = name ? "name" : NULL};
    struct source_request *source = &job->inputs[job->input_count];
    if ((unpack_find(object, "batch") ? decode_batch : decode_single)(job, &map, source, zone, err))
        return err->code;
    if (name)
        *name = map.fields[EXTRA];
    job->input_count++;
    return 0;
}
