#include "kernels/expr/kernel.h"
#include "kernels/map/launch.h"
#include "kernels/runtime/workers.h"

enum { PARAM_EXPR, PARAM_DTYPE };
enum { CHOICE_SAME = C_DTYPE_COUNT, BYTES_IN_FLIGHT = 16, TASK_ELEMENTS = 1 << 16 };

#define DTYPE_CHOICE(id, name, type) #name,
static const char *const dtype_choices[] = {FOR_EACH_DTYPE(DTYPE_CHOICE) "same", NULL};

static const struct kernel_loop map_loop = {"kernels/map/loop.cuh", "map_tile", "map_launch"};

static int map_plan(struct step *step, const struct param_value *values, const struct scope *scope,
                    const struct target *target, struct error *err)
{
    (void)target;
    struct expr_kernel *kernel = step_allocate_plan(step, sizeof *kernel, err);
    if (!kernel)
        return ERR_NO_MEMORY;
    int choice = values[PARAM_DTYPE].choice;
    struct expr_goal goal = {.kind = GOAL_DEFAULT};
    if (choice >= 0)
        goal = (struct expr_goal){GOAL_DTYPE, choice == CHOICE_SAME ? step->x.dtype : (enum dtype)choice};
    if (expr_plan(&kernel->expr, values[PARAM_EXPR].string, scope, goal, err))
        return (int)err->code;

    step->result = kernel->expr.type;
    step->result.dtype = expr_dtype(&kernel->expr);
    step->expr = &kernel->expr;
    return 0;
}

static void map_finish(struct step *step, const struct target *target)
{
    (void)target;
    struct expr_kernel *kernel = step->plan;
    step->cost = expr_cost(&kernel->expr, &step->result);
    kernel->loop = &map_loop;
    kernel->tiling = expr_tiling(&kernel->expr, dtype_size(step->result.dtype), BYTES_IN_FLIGHT);
}

struct map_work {
    const struct expr *expr;
    const struct step_memory *memory;
    uint64_t count;
};

static void map_task(void *context, size_t task, unsigned slot)
{
    (void)slot;
    const struct map_work *work = context;
    uint64_t first = task * TASK_ELEMENTS;
    expr_evaluate(work->expr, work->memory->values, first, smaller(work->count - first, TASK_ELEMENTS),
                  (char *)work->memory->result + first * dtype_size(expr_dtype(work->expr)));
}

static void map_run_cpu(const struct step *step, const struct step_memory *memory, struct workers *workers)
{
    const struct expr_kernel *kernel = step->plan;
    struct map_work work = {&kernel->expr, memory, array_count(&step->result)};
    parallel_for(workers, divide_up(work.count, TASK_ELEMENTS), map_task, &work);
}

#ifdef GPUJOB_HAVE_CUDA
static int map_run_cuda(const struct step *step, const struct step_memory *memory, struct CUstream_st *stream,
                        struct error *err)
{
    const struct expr_kernel *kernel = step->plan;
    struct map_launch launch = {memory->result, array_count(&step->result)};
    uint64_t tile = EXPR_BLOCK_THREADS * kernel->tiling.width * kernel->tiling.unroll;
    return expr_launch(kernel, memory, &launch, divide_up(launch.count, tile), EXPR_BLOCK_THREADS, stream,
                       err);
}
#endif

LAUNCH_EACH(launch_map, map_run_cuda)

const struct op map_op = {
    .name = "map",
    .summary = "compute an expression for each element",
    .params =
        {
            [PARAM_EXPR] = {"expr", PARAM_EXPRESSION, "the expression, such as x*y + 1", .required = true},
            [PARAM_DTYPE] = {"dtype", PARAM_CHOICE,
                             "round and clamp into this dtype (same: x's); by default nothing is clamped",
                             .choices = dtype_choices},
        },
    .is_elementwise = true,
    .plan = map_plan,
    .finish = map_finish,
    .release = expr_step_release,
    .run_cpu = map_run_cpu,
    .run_cuda = IF_CUDA(launch_map),
    .cuda_ready = IF_CUDA(expr_step_ready),
    .cuda_compile = IF_CUDA(expr_step_compile),
};
