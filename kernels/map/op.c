#include "kernels/map/elementwise.h"

enum { EXPR, DTYPE, SHAPE };
enum { CHOICE_SAME = DTYPE_COUNT };

#define DTYPE_CHOICE(id, name, type) #name,
static const char *const dtype_choices[] = {FOR_EACH_DTYPE(DTYPE_CHOICE) "f16", "bf16", "same", NULL};

static int map_plan(struct step *step, const struct param_value *values, const struct scope *scope,
                    const struct target *target, struct error *err)
{
    (void)target;
    struct expr_kernel *kernel = step_allocate_plan(step, sizeof *kernel, err);
    if (!kernel)
        return ERR_NO_MEMORY;
    struct array_type shape = {.rank = (int)values[SHAPE].count};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.shape[axis] = (uint64_t)values[SHAPE].items[axis].integer;

    int choice = values[DTYPE].choice;
    struct expr_goal goal = {choice < 0 ? GOAL_DEFAULT : GOAL_DTYPE,
                             choice < 0 || choice == CHOICE_SAME ? step->x.dtype : (enum dtype)choice,
                             values[SHAPE].given ? &shape : NULL};
    if (expr_plan(&kernel->expr, values[EXPR].string, scope, goal, err))
        return (int)err->code;
    step->expr = &kernel->expr;
    step->result = kernel->expr.type;
    step->result.dtype = expr_dtype(&kernel->expr);
    return 0;
}

const struct op map_op = {
    .name = "map",
    .summary = "compute an expression for each element",
    .params =
        {
            [EXPR] = {"expr", PARAM_EXPRESSION, "the expression, such as x*y + 1", .required = true},
            [DTYPE] = {"dtype", PARAM_CHOICE,
                       "round and clamp into this dtype (same: x's); by default nothing is clamped",
                       .choices = dtype_choices},
            [SHAPE] = {"shape", PARAM_INT, "the result's shape; by default that of the arrays named",
                       .max = INFINITY, .most_items = ARRAY_MAX_RANK},
        },
    .plan = map_plan,
    ELEMENTWISE_OP,
};
