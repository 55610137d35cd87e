/* Steps and their parameters on the wire. */
#pragma once

#include "kernels/graph/graph.h"

#include <msgpack.h>

/* The op that a step names, or NULL. */
const struct op *decode_op(const msgpack_object *step);

/* Checks each of a list's steps against its op's parameters, into `steps`, which has room for them. Their
 * lists go in `zone`. Fails with bad_op. */
int decode_steps(const msgpack_object *list, struct step_request *steps, msgpack_zone *zone,
                 struct error *err);

/* The result of the `ops` method. */
void ops_pack(msgpack_packer *packer);
