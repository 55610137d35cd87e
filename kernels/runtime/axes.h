/* What the ops that work on each element's neighbours share: a list of axes, parameters that may differ from
 * one of them to the next, and a border. */
#pragma once

#include "kernels/runtime/border.h"
#include "kernels/runtime/lines.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Among the fields of a parameter that takes one value for all the axes, or a list with one for each. */
#define PER_AXIS .least_items = 1, .most_items = ARRAY_MAX_RANK

#define AXES_PARAM                                                                                           \
    {                                                                                                        \
        .name = "axis", .type = PARAM_INT, .min = -ARRAY_MAX_RANK, .max = ARRAY_MAX_RANK - 1, PER_AXIS,      \
        .summary = "the axes to work along; by default an image's height and width, or a line's length",     \
    }

/* In the order of enum border, so that `border_names + BORDER_REPLICATE` is all but `inside`. NULL-ended. */
extern const char *const border_names[];

#define BORDER_PARAM                                                                                         \
    {                                                                                                        \
        .name = "border", .type = PARAM_CHOICE, .fallback = "inside", .choices = border_names,               \
        .summary = "what lies outside the array; inside counts only elements within it",                     \
    }

struct axes {
    int count;
    int at[ARRAY_MAX_RANK]; /* from 0, all different, in the order given */
};

/* Without `axis`, the type must have the shape of a line or an image. Fails with bad_op. */
int axes_plan(struct axes *axes, const struct array_type *type, const struct param_value *axis,
              struct error *err);

/* Fails with bad_op unless the PER_AXIS parameter `name` has one value, or one for each of the axes. */
int axes_check(const struct axes *axes, const char *name, const struct param_value *value, struct error *err);

/* What a checked PER_AXIS parameter holds for axes.at[place]: its fallback, if it is absent. */
static inline const struct param_value *axes_value(const struct param_value *value, int place)
{
    return value->count == 0 ? value : &value->items[value->count == 1 ? 0 : place];
}

#ifdef __cplusplus
}
#endif
