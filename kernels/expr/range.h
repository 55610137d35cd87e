/* Bounds on integer values. They show where 32 bits give what 64 would, and where a store needs no clamp. */
#pragma once

#include "kernels/expr/expr.h"

__extension__ typedef __int128 wide_int;

struct range {
    wide_int low, high; /* both included */
};

struct range range_of_dtype(enum dtype dtype);

/* Whether an integer dtype holds all of `range`. */
bool range_fits(struct range range, enum dtype dtype);

/* Bounds, within i64, on what an instruction gives in i64. A unary one ignores `b`. */
struct range range_of_result(enum opcode opcode, struct range a, struct range b);
