/* slice, transpose and reshape. Each is a program that reads x at a sum of digits, and runs as map does. */
#include "kernels/layout/index.h"
#include "kernels/map/elementwise.h"

#include <inttypes.h>
#include <stdio.h>

static struct view whole_view(const struct step *step, const struct array_type *type)
{
    struct view view = {*type, .value = step->x_value};
    int64_t stride = 1;
    for (int axis = type->rank; axis-- > 0; stride *= (int64_t)type->shape[axis])
        view.strides[axis] = stride;
    return view;
}

static int plan_view(struct step *step, const struct view *view, struct error *err)
{
    struct expr_kernel *kernel = step_allocate_plan(step, sizeof *kernel, err);
    if (!kernel)
        return ERR_NO_MEMORY;
    step->expr = &kernel->expr;
    step->result = view->type;
    return expr_plan_view(step->expr, view, err);
}

/* Writes "[2,-1]" and returns `out`. */
static const char *list_format(char out[SHAPE_TEXT_SIZE], const struct param_value *list)
{
    char *at = stpcpy(out, "[");
    for (size_t i = 0; i < list->count; i++)
        at += sprintf(at, "%s%" PRId64, i ? "," : "", list->items[i].integer);
    stpcpy(at, "]");
    return out;
}

static int slice_plan(struct step *step, const struct param_value *index, const struct scope *scope,
                      const struct target *target, struct error *err)
{
    (void)scope, (void)target;
    struct view view = whole_view(step, &step->x);
    return index_apply(&view, index->string, err) ? ERR_BAD_OP : plan_view(step, &view, err);
}

static int transpose_plan(struct step *step, const struct param_value *axes, const struct scope *scope,
                          const struct target *target, struct error *err)
{
    (void)scope, (void)target;
    struct view whole = whole_view(step, &step->x), view = whole;
    int rank = step->x.rank;
    bool is_permutation = !axes->given || axes->count == (size_t)rank, taken[ARRAY_MAX_RANK] = {false};
    for (int i = 0; i < rank && is_permutation; i++) {
        int axis = axes->given ? (int)axes->items[i].integer : rank - 1 - i;
        axis += axis < 0 ? rank : 0;
        if ((is_permutation = axis >= 0 && axis < rank && !taken[axis])) {
            taken[axis] = true;
            view.type.shape[i] = whole.type.shape[axis];
            view.strides[i] = whole.strides[axis];
        }
    }
    char list[SHAPE_TEXT_SIZE], shape[SHAPE_TEXT_SIZE];
    if (!is_permutation)
        return error_set(err, ERR_BAD_OP, "axes is %s; it must name each of the %d axes of %s once",
                         list_format(list, axes), rank, shape_format(shape, &step->x));
    return plan_view(step, &view, err);
}

static int reshape_plan(struct step *step, const struct param_value *sizes, const struct scope *scope,
                        const struct target *target, struct error *err)
{
    (void)scope, (void)target;
    char list[SHAPE_TEXT_SIZE], shape[SHAPE_TEXT_SIZE];
    struct array_type type = {step->x.dtype, .rank = (int)sizes->count};
    int open_axis = -1;
    for (int axis = 0; axis < type.rank; axis++) {
        bool is_open = sizes->items[axis].integer < 0;
        if (is_open && open_axis >= 0)
            return error_set(err, ERR_BAD_OP, "shape is %s; only one size may be -1",
                             list_format(list, sizes));
        open_axis = is_open ? axis : open_axis;
        type.shape[axis] = is_open ? 1 : (uint64_t)sizes->items[axis].integer;
    }
    if (array_check(&type, err))
        return (int)err->code;

    uint64_t count = array_count(&step->x), known = array_count(&type);
    if (open_axis >= 0 && known > 0)
        type.shape[open_axis] = count / known;
    if (array_count(&type) != count || (open_axis >= 0 && known == 0))
        return error_set(err, ERR_BAD_OP, "shape is %s, which does not fit the %" PRIu64 " elements of %s",
                         list_format(list, sizes), count, shape_format(shape, &step->x));
    struct view view = whole_view(step, &type);
    return plan_view(step, &view, err);
}

const struct op slice_op = {
    .name = "slice",
    .summary = "crop, flip or pick along axes, as NumPy's brackets do",
    .params = {{"index", PARAM_STRING, "integers, ranges, ... and None, such as 10:90, ::-1",
                .required = true}},
    .plan = slice_plan,
    ELEMENTWISE_OP,
};

const struct op transpose_op = {
    .name = "transpose",
    .summary = "put the axes in another order",
    .params = {{"axes", PARAM_INT, "for each axis of the result, the input's; by default they are reversed",
                .min = -ARRAY_MAX_RANK, .max = ARRAY_MAX_RANK - 1, .most_items = ARRAY_MAX_RANK}},
    .plan = transpose_plan,
    ELEMENTWISE_OP,
};

const struct op reshape_op = {
    .name = "reshape",
    .summary = "give the same elements another shape",
    .params = {{"shape", PARAM_INT, "the sizes, of which one may be -1 for what is left", .min = -1,
                .max = INFINITY, .required = true, .most_items = ARRAY_MAX_RANK}},
    .plan = reshape_plan,
    ELEMENTWISE_OP,
};
