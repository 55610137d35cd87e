/* The last pass of planning. */
#pragma once

#include "kernels/expr/expr.h"

/* Fills in all of `expr` but its type, from the instructions that code[root] needs, in an order that keeps
 * few values alive at once. In `code`, an OP_NUMBER holds its bits. False if memory ran out. */
bool expr_schedule(struct expr *expr, const struct instruction *code, unsigned root);
