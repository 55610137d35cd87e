/* The passes of a fold, and where they lie in the scratch: up to two arrays that they fill in turn, then the
 * pyramid. */
#include "kernels/window/fold.h"

/* A core is read as it is up to the first length. Past that, the pyramid grows until a core has few of its
 * top nodes. */
enum { MAX_PLAIN_CORE = 32, MAX_TOP_NODES = 12 };

static enum state_kind kind_of(const struct window_rule *rule)
{
    if (rule->fn == WINDOW_MIN || rule->fn == WINDOW_MAX)
        return STATE_LEAST;
    if (rule->fn == WINDOW_STD || rule->fn == WINDOW_VAR)
        return STATE_SPREAD;
    bool would_wrap_needlessly = dtype_size(rule->from) == 8 && dtype_is_float(rule->to);
    return rule->fn == WINDOW_MEAN || dtype_is_float(rule->from) || would_wrap_needlessly ? STATE_SUM
                                                                                          : STATE_INTEGER_SUM;
}

static uint64_t state_bytes(const struct window_plan *plan)
{
    return (kind_of(&plan->rule) == STATE_SPREAD ? 2 : 1) * sizeof(struct state_pair);
}

/* An extreme is one of the elements, and that is all the next pass needs unless values are counted. */
static bool passes_states(const struct window_plan *plan)
{
    return kind_of(&plan->rule) != STATE_LEAST || plan->rule.min_count > 1;
}

static uint64_t between_bytes(const struct window_plan *plan)
{
    uint64_t size = passes_states(plan) ? state_bytes(plan) : dtype_size(plan->rule.from);
    return device_align((uint64_t)plan->box.elements * size);
}

static uint64_t pyramid_offset(const struct window_plan *plan)
{
    return smaller((uint64_t)plan->box.count - 1, 2) * between_bytes(plan);
}

static struct fold_pass pass_along(const struct window_plan *plan, int a, enum backend backend)
{
    struct box_axis axis = plan->box.axes[a];
    bool is_last = a == plan->box.count - 1;
    struct fold_pass pass = {
        .rule = plan->rule,
        .kind = kind_of(&plan->rule),
        .border = plan->box.border,
        .axis = axis,
        .outer = plan->box.elements / (axis.size * axis.stride),
        .run = (int)smaller((uint64_t)axis.length, backend == BACKEND_CUDA ? CUDA_MAX_RUN : CPU_MAX_RUN),
        .reads_states = a > 0 && passes_states(plan),
        .writes_states = !is_last && passes_states(plan),
        .zeros = 1,
    };
    pass.rule.to = is_last ? plan->rule.to : plan->rule.from;
    for (int earlier = 0; earlier < a; earlier++)
        pass.zeros *= plan->box.axes[earlier].length;
    int64_t core = min_i64(axis.length - pass.run + 1, axis.size);
    for (; core > (pass.levels ? MAX_TOP_NODES : MAX_PLAIN_CORE); core /= FAN)
        pass.levels++;
    return pass;
}

uint64_t fold_scratch_bytes(const struct window_plan *plan, enum backend backend)
{
    bool has_pyramid = false;
    for (int a = 0; a < plan->box.count; a++)
        has_pyramid |= pass_along(plan, a, backend).levels > 0;
    return pyramid_offset(plan) +
           (has_pyramid ? (uint64_t)plan->box.elements / (FAN - 1) * state_bytes(plan) : 0);
}

double fold_cost(const struct window_plan *plan)
{
    double cost = 0;
    for (int a = 0; a < plan->box.count; a++)
        cost +=
            40 + 8 * pass_along(plan, a, BACKEND_CUDA).levels + (a > 0 ? 2 * (double)state_bytes(plan) : 0);
    return cost;
}

static uint64_t task_count(const struct fold_pass *pass, int level, unsigned task_size)
{
    return divide_up((uint64_t)(pass->outer * fold_pieces(pass, level) * pass->axis.stride), task_size);
}

void fold_each_pass(const struct window_plan *plan, const struct step_memory *memory, enum backend backend,
                    unsigned task_size, fold_fn *run, void *context)
{
    unsigned phase = 0, phases = 0;
    for (int a = 0; a < plan->box.count; a++)
        phases += pass_along(plan, a, backend).levels > 0 ? 2 : 1;

    char *scratch = memory->scratch;
    const void *input = memory->x;
    for (int a = 0; a < plan->box.count; a++) {
        struct fold_pass pass = pass_along(plan, a, backend);
        pass.input = input;
        input = pass.output =
            a == plan->box.count - 1 ? memory->result : scratch + a % 2 * between_bytes(plan);
        if (pass.levels > 0) {
            pass.pyramid = scratch + pyramid_offset(plan);
            uint64_t total = task_count(&pass, 1, task_size);
            struct part part = slice_part(memory->slice, phase++, phases, total, 1);
            if (part.count > 0)
                run(&pass, 1, part, context);
            /* The small upper levels go with the end of the first. */
            for (int level = 2; level <= pass.levels && part.count > 0 && part.first + part.count == total;
                 level++)
                run(&pass, level, (struct part){0, task_count(&pass, level, task_size)}, context);
        }
        struct part part = slice_part(memory->slice, phase++, phases, task_count(&pass, 0, task_size), 1);
        if (part.count > 0)
            run(&pass, 0, part, context);
    }
}
