/* The last pass of planning. */
#pragma once

#include "kernels/expr/builder.h"

/* Fills in the code of `expr` and what follows from it, with the instructions that `root` needs, in an order
 * that keeps few values alive at once. `entry` gives an entry of the table, and shares no instruction with
 * the rest; or it is NO_TABLE. False if memory ran out. */
bool expr_schedule(struct expr *expr, const struct builder *builder, unsigned root, int entry);

/* As in opcodes.def. */
unsigned weight_of(const struct instruction *instruction, const struct instruction *code);
