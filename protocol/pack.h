/* Writing the protocol's values with msgpack-c. Inline, so that a literal key's length is a constant. */
#pragma once

#include "protocol/array.h"

#include <msgpack.h>
#include <string.h>

/* NULL packs as nil. */
static inline void pack_string(msgpack_packer *packer, const char *string)
{
    if (string)
        msgpack_pack_str_with_body(packer, string, strlen(string));
    else
        msgpack_pack_nil(packer);
}

static inline void pack_bool(msgpack_packer *packer, bool value)
{
    if (value)
        msgpack_pack_true(packer);
    else
        msgpack_pack_false(packer);
}

/* A key and its value, inside a map. */
static inline void pack_key_string(msgpack_packer *packer, const char *key, const char *value)
{
    pack_string(packer, key);
    pack_string(packer, value);
}

static inline void pack_key_uint(msgpack_packer *packer, const char *key, uint64_t value)
{
    pack_string(packer, key);
    msgpack_pack_uint64(packer, value);
}

static inline void pack_key_int(msgpack_packer *packer, const char *key, int64_t value)
{
    pack_string(packer, key);
    msgpack_pack_int64(packer, value);
}

static inline void pack_key_double(msgpack_packer *packer, const char *key, double value)
{
    pack_string(packer, key);
    msgpack_pack_double(packer, value);
}

static inline void pack_key_bool(msgpack_packer *packer, const char *key, bool value)
{
    pack_string(packer, key);
    pack_bool(packer, value);
}

/* A key and the header of its value; the caller packs the contents. */
static inline void pack_key_map(msgpack_packer *packer, const char *key, size_t pairs)
{
    pack_string(packer, key);
    msgpack_pack_map(packer, pairs);
}

static inline void pack_key_array(msgpack_packer *packer, const char *key, size_t elements)
{
    pack_string(packer, key);
    msgpack_pack_array(packer, elements);
}

/* Two pairs: dtype and shape. */
static inline void pack_array_type(msgpack_packer *packer, const struct array_type *type)
{
    pack_key_string(packer, "dtype", dtype_names[type->dtype]);
    pack_key_array(packer, "shape", (size_t)type->rank);
    for (int i = 0; i < type->rank; i++)
        msgpack_pack_uint64(packer, type->shape[i]);
}

/* One element of an array, as a number. `element` needs no alignment. */
void pack_element(msgpack_packer *packer, enum dtype dtype, const void *element);
