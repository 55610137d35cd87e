/* The `axis` parameter of the array ops. */
#pragma once

#include "kernels/op.h"

#ifdef __cplusplus
extern "C" {
#endif

#define AXIS_PARAM                                                                                           \
    {                                                                                                        \
        .name = "axis", .type = PARAM_INT, .min = -ARRAY_MAX_RANK, .max = ARRAY_MAX_RANK - 1,                \
        .summary = "work on each line along this axis, not on the flattened array",                          \
    }

/* An array seen as [outer, length, inner]: outer * inner lines, whose elements lie `inner` apart. */
struct lines {
    uint64_t outer, length, inner;
    int axis; /* from 0; -1 for the flattened array, which is one line */
};

int lines_plan(struct lines *lines, const struct array_type *type, const struct param_value *axis,
               struct error *err);

#ifdef __cplusplus
}
#endif
