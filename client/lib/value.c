/* A gpujob_value is a msgpack_object under another name. */
#include "client/gpujob.h"
#include "protocol/unpack.h"

static const msgpack_object *object_of(const struct gpujob_value *value)
{
    return (const msgpack_object *)value;
}

static const struct gpujob_value *value_of(const msgpack_object *object)
{
    return (const struct gpujob_value *)object;
}

enum gpujob_kind gpujob_value_kind(const struct gpujob_value *value)
{
    switch (value ? object_of(value)->type : MSGPACK_OBJECT_NIL) {
    case MSGPACK_OBJECT_BOOLEAN:
        return GPUJOB_BOOL;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return GPUJOB_INT;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return GPUJOB_FLOAT;
    case MSGPACK_OBJECT_STR:
    case MSGPACK_OBJECT_BIN:
        return GPUJOB_STRING;
    case MSGPACK_OBJECT_ARRAY:
        return GPUJOB_LIST;
    case MSGPACK_OBJECT_MAP:
        return GPUJOB_MAP;
    default:
        return GPUJOB_NIL;
    }
}

bool gpujob_value_bool(const struct gpujob_value *value)
{
    bool truth;
    return unpack_bool(object_of(value), &truth) && truth;
}

int64_t gpujob_value_int(const struct gpujob_value *value)
{
    int64_t number;
    return unpack_int(object_of(value), &number) ? number : 0;
}

uint64_t gpujob_value_uint(const struct gpujob_value *value)
{
    uint64_t number;
    return unpack_uint(object_of(value), &number) ? number : 0;
}

double gpujob_value_float(const struct gpujob_value *value)
{
    double number;
    return unpack_double(object_of(value), &number) ? number : 0;
}

const char *gpujob_value_string(const struct gpujob_value *value)
{
    struct text text;
    return unpack_text(object_of(value), &text) ? text.data : NULL;
}

size_t gpujob_value_count(const struct gpujob_value *value)
{
    struct text text;
    switch (gpujob_value_kind(value)) {
    case GPUJOB_LIST:
        return object_of(value)->via.array.size;
    case GPUJOB_MAP:
        return object_of(value)->via.map.size;
    default:
        return unpack_text(object_of(value), &text) ? text.size : 0;
    }
}

const struct gpujob_value *gpujob_value_at(const struct gpujob_value *value, size_t index)
{
    if (index >= gpujob_value_count(value) || gpujob_value_kind(value) == GPUJOB_STRING)
        return NULL;
    const msgpack_object *object = object_of(value);
    return value_of(object->type == MSGPACK_OBJECT_MAP ? &object->via.map.ptr[index].val
                                                       : &object->via.array.ptr[index]);
}

const char *gpujob_value_key(const struct gpujob_value *map, size_t index)
{
    if (gpujob_value_kind(map) != GPUJOB_MAP || index >= gpujob_value_count(map))
        return NULL;
    return gpujob_value_string(value_of(&object_of(map)->via.map.ptr[index].key));
}

const struct gpujob_value *gpujob_value_get(const struct gpujob_value *map, const char *key)
{
    return value_of(unpack_find(object_of(map), key));
}
