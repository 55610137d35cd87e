/* Reading the protocol's values from msgpack-c objects. Every function takes NULL for an absent object. */
#pragma once

#include "protocol/array.h"
#include "protocol/text.h"

#include <msgpack.h>

enum { VALUE_TEXT_SIZE = 80 };

/* The value under `key`; NULL if it is absent or nil, or `map` is no map. */
const msgpack_object *unpack_find(const msgpack_object *map, const char *key);

/* Each is false, and leaves `*out` alone, if the object is of another type or out of range. */
bool unpack_text(const msgpack_object *object, struct text *out); /* str or bin */
bool unpack_uint(const msgpack_object *object, uint64_t *out);
bool unpack_int(const msgpack_object *object, int64_t *out);
bool unpack_double(const msgpack_object *object, double *out); /* float or integer */
bool unpack_bool(const msgpack_object *object, bool *out);

/* Sorts a map's values into `values`, by their keys' places in the NULL-ended `keys`; absent and nil ones are
 * NULL. Fails with bad_request on any other key, or a repeated one. `what` names the map in the message. */
int unpack_fields(const msgpack_object *map, const char *what, const char *const *keys,
                  const msgpack_object **values, struct error *err);

int unpack_dtype(const msgpack_object *object, enum dtype *dtype, struct error *err);
/* The result has passed array_check. */
int unpack_array_type(const msgpack_object *dtype, const msgpack_object *shape, struct array_type *type,
                      struct error *err);

/* Describes a value for a message ("\"abc\"", "-3", "a list of 2") and returns `out`. */
const char *unpack_describe(char out[VALUE_TEXT_SIZE], const msgpack_object *object);

/* Fails with bad_request: "KEY is VALUE; it must be WANTED". */
void unpack_format_refusal(struct error *err, const char *key, const msgpack_object *value,
                           const char *wanted);
#define unpack_refuse(err, key, value, wanted)                                                               \
    (unpack_format_refusal(err, key, value, wanted), (int)ERR_BAD_REQUEST)

/* The same, wanting one of a NULL-ended list. */
void unpack_format_choices(struct error *err, const char *key, const msgpack_object *value,
                           const char *const *choices);
#define unpack_refuse_choice(err, key, value, choices)                                                       \
    (unpack_format_choices(err, key, value, choices), (int)ERR_BAD_REQUEST)
