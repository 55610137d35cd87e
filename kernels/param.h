/* An op's parameters on the wire. */
#pragma once

#include "kernels/op.h"

#include <msgpack.h>

/* `given` is NULL if the request leaves the parameter out. */
int param_read(const struct param *param, const msgpack_object *given, struct param_value *value,
               struct error *err);

/* The parameter's description, for the `ops` method. */
void param_pack(const struct param *param, msgpack_packer *packer);
