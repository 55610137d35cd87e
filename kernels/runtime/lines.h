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

struct lines lines_along(const struct array_type *type, int axis);
int lines_plan(struct lines *lines, const struct array_type *type, const struct param_value *axis,
               struct error *err);

/* The type of a result with an element for each of `type`'s: its own with an axis, flat without. */
static inline struct array_type lines_shape(const struct lines *lines, const struct array_type *type)
{
    struct array_type flat = {type->dtype, 1, {lines->length}};
    return lines->axis < 0 ? flat : *type;
}

#ifdef __cplusplus
}
#endif
