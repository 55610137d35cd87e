#include "kernels/reduce/plan.h"

enum { PARAM_FN, PARAM_EXPR, PARAM_AXIS, PARAM_SKIP_NAN };

static const char *const fn_choices[] = {"sum", "min", "max", "mean", "argmin", "argmax", NULL};

static int reduce_plan(struct step *step, const struct param_value *values,
                       const struct array_type *const *operands, const struct target *target,
                       struct error *err)
{
    struct reduce_plan *plan = step_allocate_plan(step, sizeof *plan, err);
    if (!plan)
        return ERR_NO_MEMORY;
    struct expr *expr = &plan->kernel.expr;
    if (expr_plan(expr, values[PARAM_EXPR].string, operands, (struct expr_goal){.kind = GOAL_VALUE}, err) ||
        lines_plan(&plan->lines, &expr->type, &values[PARAM_AXIS], err))
        return (int)err->code;

    enum reduce_fn fn = (enum reduce_fn)values[PARAM_FN].choice;
    if (plan->lines.length == 0 && fn != REDUCE_SUM && fn != REDUCE_MEAN) {
        char shape[SHAPE_TEXT_SIZE];
        return error_set(err, ERR_BAD_OP, "%s needs at least one element, and the shape %s is empty%s",
                         fn_choices[fn], shape_format(shape, &expr->type),
                         plan->lines.axis < 0 ? "" : " along that axis");
    }
    reduce_plan_finish(step, fn, values[PARAM_SKIP_NAN].flag, target);
    return 0;
}

const struct op reduce_op = {
    .name = "reduce",
    .summary = "the sum, mean or extreme of an array or an expression, or where that extreme is",
    .params =
        {
            [PARAM_FN] = {"fn", PARAM_CHOICE, "what to compute", .fallback = "sum", .choices = fn_choices},
            [PARAM_EXPR] = {"expr", PARAM_STRING, "the values to reduce, such as x*y", .fallback = "x"},
            [PARAM_AXIS] = AXIS_PARAM,
            [PARAM_SKIP_NAN] = {"skip_nan", PARAM_BOOL,
                                .summary = "leave NaN out, rather than letting it win"},
        },
    .plan = reduce_plan,
    .release = expr_step_release,
    .run_cpu = reduce_run_cpu,
    .run_cuda = IF_CUDA(reduce_run_cuda),
    .run_cuda_batch = IF_CUDA(reduce_run_cuda_batch),
    .cuda_ready = IF_CUDA(expr_step_ready),
    .cuda_compile = IF_CUDA(expr_step_compile),
};
