/* The table of ops, and the way from a request's {op, ...} map to a planned step. */
#pragma once

#include "kernels/op.h"

#include <msgpack.h>

/* In the order of ops.def; ends with NULL. */
extern const struct op *const op_table[];

/* The op that a request's step names, or NULL. */
const struct op *op_of_request(const msgpack_object *request);

/* Checks the parameters and plans. `operands` is as for op.plan. On failure there is nothing to release. */
int step_plan(struct step *step, const msgpack_object *request, const struct array_type *const *operands,
              const struct target *target, struct error *err);
void step_release(struct step *step);

/* The result of the `ops` method. */
void op_table_pack(msgpack_packer *packer);
