#include "kernels/graph/graph.h"

#include "kernels/expr/expr.h"
#include "kernels/graph/arena.h"

#include <malloc.h>
#include <stdlib.h>

int graph_blame_step(struct error *err, const struct op *op, size_t index, size_t step_count)
{
    if (op)
        error_format(err, err->code, "%s: %s", op->name, err->message);
    if (step_count > 1)
        error_format(err, err->code, "step %zu: %s", index + 1, err->message);
    return (int)err->code;
}

static void scope_start(struct scope *scope, const struct graph_request *request)
{
    scope->input_count = scope->count = (unsigned)request->input_count;
    scope->x = 0;
    for (size_t i = 0; i < request->input_count; i++)
        scope->types[i] = &request->inputs[i].type;
}

/* Makes a step's result the next one's x. */
static void scope_add(struct scope *scope, const struct step_request *request, const struct array_type *type)
{
    scope->x = scope->count++;
    scope->names[scope->x] = request->as;
    scope->types[scope->x] = type;
}

static int plan_step(struct step *step, const struct step_request *request, struct scope *scope,
                     const struct target *target, struct error *err)
{
    const struct op *op = request->op;
    *step =
        (struct step){op, scope->x, scope->count, *scope->types[scope->x], .reads = value_set_of(scope->x)};
    if (dtype_is_half(step->x.dtype) && !op->takes_halves)
        return error_set(
            err, ERR_BAD_OP,
            "the input's dtype is %s, which is for storage; convert it first, by a map step with "
            "expr x and dtype f32",
            dtype_names[step->x.dtype]);
    return op->plan(step, request->values, scope, target, err) ? (int)err->code
                                                               : array_check(&step->result, err);
}

static int plan_steps(struct graph *graph, const struct graph_request *request, const struct target *target,
                      struct error *err)
{
    struct scope scope;
    scope_start(&scope, request);
    for (size_t i = 0; i < request->step_count; i++) {
        struct step *step = &graph->steps[graph->step_count++];
        if (plan_step(step, &request->steps[i], &scope, target, err))
            return graph_blame_step(err, step->op, i, request->step_count);
        struct graph_value *value = &graph->values[step->result_value];
        value->type = step->result;
        value->is_truth = step->op->is_elementwise && step->expr->is_truth;
        scope_add(&scope, &request->steps[i], &value->type);
    }
    return 0;
}

/* Drops the steps whose results are empty, or are read by no step that is left. */
static void drop_needless_steps(struct graph *graph)
{
    value_set needed = value_set_of(graph->result_value);
    size_t first_kept = graph->step_count;
    for (size_t i = graph->step_count; i-- > 0;) {
        struct step *step = &graph->steps[i];
        if (!(needed & value_set_of(step->result_value)) || array_count(&step->result) == 0) {
            step_release(step);
            continue;
        }
        if (step->expr)
            step->reads = expr_reads(step->expr);
        needed |= step->reads;
        graph->steps[--first_kept] = *step;
    }
    graph->step_count -= first_kept;
    memmove(graph->steps, graph->steps + first_kept, graph->step_count * sizeof *graph->steps);
}

static void finish_steps(struct graph *graph, const struct target *target)
{
    for (struct step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
        if (step->op->finish)
            step->op->finish(step, target);
        if (step->cost == 0)
            step->cost = array_bytes(&step->x) + array_bytes(&step->result);
        graph->cost += smaller(step->cost, ARRAY_MAX_BYTES);
        graph->host_bytes += malloc_usable_size(step->plan) + (step->expr ? expr_host_bytes(step->expr) : 0);
    }
}

int graph_plan(struct graph *graph, const struct graph_request *request, const struct target *target,
               struct error *err)
{
    size_t value_count = request->input_count + request->step_count;
    *graph = (struct graph){
        .values = calloc(value_count, sizeof *graph->values),
        .input_count = request->input_count,
        .value_count = value_count,
        .result_value = request->step_count > 0 ? (unsigned)value_count - 1 : 0,
        .steps = calloc(request->step_count + 1, sizeof *graph->steps),
        .host_bytes = value_count * (sizeof *graph->values + sizeof *graph->steps),
    };
    if (!graph->values || !graph->steps ? error_plan_memory(err) : plan_steps(graph, request, target, err)) {
        graph_release(graph);
        return (int)err->code;
    }
    for (size_t i = 0; i < request->input_count; i++)
        graph->values[i].type = request->inputs[i].type;
    drop_needless_steps(graph);
    finish_steps(graph, target);
    arena_lay_out(graph, request);
    return 0;
}

void graph_release(struct graph *graph)
{
    for (size_t i = 0; i < graph->step_count; i++)
        step_release(&graph->steps[i]);
    free(graph->steps);
    free(graph->values);
    *graph = (struct graph){0};
}
