/* Writing the protocol's values with msgpack-c. */
#pragma once

#include "protocol/array.h"

#include <msgpack.h>

/* NULL packs as nil. */
void pack_string(msgpack_packer *packer, const char *string);
void pack_bool(msgpack_packer *packer, bool value);

/* A key and its value, inside a map. */
void pack_key_string(msgpack_packer *packer, const char *key, const char *value);
void pack_key_uint(msgpack_packer *packer, const char *key, uint64_t value);
void pack_key_int(msgpack_packer *packer, const char *key, int64_t value);
void pack_key_double(msgpack_packer *packer, const char *key, double value);
void pack_key_bool(msgpack_packer *packer, const char *key, bool value);
/* A key and the header of its value; the caller packs the contents. */
void pack_key_map(msgpack_packer *packer, const char *key, size_t pairs);
void pack_key_array(msgpack_packer *packer, const char *key, size_t elements);

/* Two pairs: dtype and shape. */
void pack_array_type(msgpack_packer *packer, const struct array_type *type);

/* One element of an array, as a number. `element` needs no alignment. */
void pack_element(msgpack_packer *packer, enum dtype dtype, const void *element);
