#include "kernels/op.h"

#include <stdlib.h>

size_t op_param_count(const struct op *op)
{
    size_t count = 0;
    while (count < OP_MAX_PARAMS && op->params[count].name)
        count++;
    return count;
}

struct param_value param_fallback(const struct param *param)
{
    struct param_value value = {.choice = -1};
    if (!param->fallback)
        return value;
    value.string = text_of(param->fallback);
    if (param->choices)
        value.choice = text_find(value.string, param->choices);
    else if (param->type == PARAM_INT)
        value.integer = strtoll(param->fallback, NULL, 10);
    else if (param->type == PARAM_FLOAT)
        value.real = strtod(param->fallback, NULL);
    return value;
}

void *step_allocate_plan(struct step *step, size_t size, struct error *err)
{
    step->plan = calloc(1, size);
    if (!step->plan)
        (void)error_plan_memory(err);
    return step->plan;
}

void step_release(struct step *step)
{
    if (step->plan && step->op->release)
        step->op->release(step);
    free(step->plan);
    step->plan = NULL;
    step->expr = NULL;
}
