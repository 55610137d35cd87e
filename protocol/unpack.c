#include "protocol/unpack.h"

#include <inttypes.h>
#include <stdio.h>

static bool is_a(const msgpack_object *object, msgpack_object_type type)
{
    return object && object->type == type;
}

const msgpack_object *unpack_find(const msgpack_object *map, const char *key)
{
    if (!is_a(map, MSGPACK_OBJECT_MAP))
        return NULL;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        struct text name;
        if (unpack_text(&pair->key, &name) && text_is(name, key))
            return pair->val.type == MSGPACK_OBJECT_NIL ? NULL : &pair->val;
    }
    return NULL;
}

bool unpack_text(const msgpack_object *object, struct text *out)
{
    if (is_a(object, MSGPACK_OBJECT_STR))
        *out = (struct text){object->via.str.ptr, object->via.str.size};
    else if (is_a(object, MSGPACK_OBJECT_BIN))
        *out = (struct text){object->via.bin.ptr, object->via.bin.size};
    else
        return false;
    if (out->size == 0)
        out->data = "";
    return true;
}

bool unpack_uint(const msgpack_object *object, uint64_t *out)
{
    if (!is_a(object, MSGPACK_OBJECT_POSITIVE_INTEGER))
        return false;
    *out = object->via.u64;
    return true;
}

bool unpack_int(const msgpack_object *object, int64_t *out)
{
    if (!is_a(object, MSGPACK_OBJECT_NEGATIVE_INTEGER) &&
        !(is_a(object, MSGPACK_OBJECT_POSITIVE_INTEGER) && object->via.u64 <= INT64_MAX))
        return false;
    *out = object->via.i64;
    return true;
}

bool unpack_double(const msgpack_object *object, double *out)
{
    if (is_a(object, MSGPACK_OBJECT_FLOAT32) || is_a(object, MSGPACK_OBJECT_FLOAT64))
        *out = object->via.f64;
    else if (is_a(object, MSGPACK_OBJECT_POSITIVE_INTEGER))
        *out = (double)object->via.u64;
    else if (is_a(object, MSGPACK_OBJECT_NEGATIVE_INTEGER))
        *out = (double)object->via.i64;
    else
        return false;
    return true;
}

bool unpack_bool(const msgpack_object *object, bool *out)
{
    if (!is_a(object, MSGPACK_OBJECT_BOOLEAN))
        return false;
    *out = object->via.boolean;
    return true;
}

int unpack_fields(const msgpack_object *map, const char *what, const char *const *keys,
                  const msgpack_object **values, struct error *err)
{
    for (int i = 0; keys[i]; i++)
        values[i] = NULL;
    if (!map)
        return 0;
    if (map->type != MSGPACK_OBJECT_MAP)
        return unpack_refuse(err, what, map, "a map");

    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        struct text key;
        if (!unpack_text(&pair->key, &key))
            return unpack_refuse(err, "a key", &pair->key, "a string");
        if (pair->val.type == MSGPACK_OBJECT_NIL)
            continue;
        int place = text_find(key, keys);
        if (place < 0) {
            char known[200];
            return error_set(err, ERR_BAD_REQUEST, "%s has no key \"%.*s\"; it takes %s", what, TEXT_ARG(key),
                             keys[0] ? text_join(known, sizeof known, keys) : "none");
        }
        if (values[place])
            return error_set(err, ERR_BAD_REQUEST, "%s has the key \"%s\" twice", what, keys[place]);
        values[place] = &pair->val;
    }
    return 0;
}

int unpack_dtype(const msgpack_object *object, enum dtype *dtype, struct error *err)
{
    struct text name;
    int found = unpack_text(object, &name) ? text_find(name, dtype_names) : -1;
    if (found < 0)
        return unpack_refuse_choice(err, "dtype", object, dtype_names);
    *dtype = (enum dtype)found;
    return 0;
}

int unpack_array_type(const msgpack_object *dtype, const msgpack_object *shape, struct array_type *type,
                      struct error *err)
{
    *type = (struct array_type){0};
    if (unpack_dtype(dtype, &type->dtype, err))
        return ERR_BAD_REQUEST;
    if (!is_a(shape, MSGPACK_OBJECT_ARRAY) || shape->via.array.size > ARRAY_MAX_RANK)
        return unpack_refuse(err, "shape", shape, "a list of 0 to 8 sizes");
    type->rank = (int)shape->via.array.size;
    for (int i = 0; i < type->rank; i++)
        if (!unpack_uint(&shape->via.array.ptr[i], &type->shape[i]))
            return unpack_refuse(err, "a size in shape", &shape->via.array.ptr[i], "an integer from 0 up");
    return array_check(type, err);
}

const char *unpack_describe(char out[VALUE_TEXT_SIZE], const msgpack_object *object)
{
    struct text text;
    double real;
    if (!object || object->type == MSGPACK_OBJECT_NIL)
        snprintf(out, VALUE_TEXT_SIZE, "missing");
    else if (unpack_text(object, &text))
        snprintf(out, VALUE_TEXT_SIZE, "\"%.*s\"", TEXT_ARG(text));
    else if (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        snprintf(out, VALUE_TEXT_SIZE, "%" PRIu64, object->via.u64);
    else if (object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        snprintf(out, VALUE_TEXT_SIZE, "%" PRId64, object->via.i64);
    else if (unpack_double(object, &real))
        snprintf(out, VALUE_TEXT_SIZE, "the float %.15g", real);
    else if (object->type == MSGPACK_OBJECT_BOOLEAN)
        snprintf(out, VALUE_TEXT_SIZE, "%s", object->via.boolean ? "true" : "false");
    else if (object->type == MSGPACK_OBJECT_ARRAY)
        snprintf(out, VALUE_TEXT_SIZE, "a list of %" PRIu32, object->via.array.size);
    else
        snprintf(out, VALUE_TEXT_SIZE, "%s", object->type == MSGPACK_OBJECT_MAP ? "a map" : "an ext value");
    return out;
}

void unpack_format_refusal(struct error *err, const char *key, const msgpack_object *value,
                           const char *wanted)
{
    char found[VALUE_TEXT_SIZE];
    error_format(err, ERR_BAD_REQUEST, "%s is %s; it must be %s", key, unpack_describe(found, value), wanted);
}

void unpack_format_choices(struct error *err, const char *key, const msgpack_object *value,
                           const char *const *choices)
{
    char found[VALUE_TEXT_SIZE], known[200];
    error_format(err, ERR_BAD_REQUEST, "%s is %s; it must be one of %s", key, unpack_describe(found, value),
                 text_join(known, sizeof known, choices));
}
