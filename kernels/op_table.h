/* Every op. */
#pragma once

#include "kernels/op.h"

enum {
#define OP(name, folder) OP_TABLE_PLACE_OF_##name,
#include "kernels/ops.def"
#undef OP
    OP_COUNT
};

/* As in ops.def. */
extern const struct op *const op_table[OP_COUNT];

/* By its name or its alias; NULL if there is none. */
const struct op *op_find(struct text name);
