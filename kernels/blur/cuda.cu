#include "kernels/blur/launch.cuh"
#include "kernels/runtime/cuda_check.h"

#include <cstring>

static void launch_copy(const step_memory &memory, uint64_t bytes, cudaStream_t stream)
{
    const part own = slice_part(memory.slice, 0, 1, divide_up(bytes, DEVICE_ALIGNMENT), 1);
    const uint64_t first = own.first * DEVICE_ALIGNMENT;
    if (own.count > 0)
        cudaMemcpyAsync(static_cast<char *>(memory.result) + first,
                        static_cast<const char *>(memory.x) + first,
                        smaller(own.count * DEVICE_ALIGNMENT, bytes - first), cudaMemcpyDefault, stream);
}

static void launch_image(const blur::Launch &launch)
{
    switch (launch.plan.method) {
    case BLUR_NONE:
    case BLUR_CPU:
        break;
    case BLUR_NINE:
        return blur::launch_nine(launch);
    case BLUR_NARROW:
        return blur::launch_narrow(launch);
    case BLUR_MATRIX:
        return launch.plan.falloff == 0 ? blur::launch_matrix_box(launch)
                                        : blur::launch_matrix_gaussian(launch);
    case BLUR_RUNNING:
        return blur::launch_running(launch);
    case BLUR_TILE:
        return blur::launch_tile(launch);
    }
}

static void launch_pass(const blur::Launch &launch, const blur_plan &plan, const blur_pass &pass)
{
    if (pass.sum == DTYPE_F16)
        blur::launch_halves_pass(launch, plan, pass);
    else if (plan.exact || (pass.falloff == 0 && 2 * pass.radius + 1 >= PASS_WIDE_BOX))
        blur::launch_box_pass(launch, plan, pass);
    else
        blur::launch_taps_pass(launch, plan, pass);
}

static void launch_together(const launch_item *const *items, unsigned count, cudaStream_t stream)
{
    const blur_plan &plan = *static_cast<const blur_plan *>(items[0]->step->plan);
    const unsigned stages = blur_stage_count(&plan), first_pass = stages - plan.pass_count;
    for (unsigned i = 0; i < count && stages == 0; i++)
        launch_copy(items[i]->memory, array_bytes(&items[i]->step->x), stream);
    for (unsigned stage = 0; stage < stages; stage++) {
        blur::Launch launch{plan.image, {}, count, items[0]->memory.slice, stage, stages, stream};
        for (unsigned i = 0; i < count; i++)
            launch.arrays.of[i] = {blur_stage_input(&plan, &items[i]->memory, stage),
                                   blur_stage_result(&plan, &items[i]->memory, stage)};
        if (stage < first_pass)
            launch_image(launch);
        else
            launch_pass(launch, plan, plan.passes[stage - first_pass]);
    }
}

int blur_run_cuda(const launch_item *items, size_t count, cudaStream_t stream, error *err)
{
    bool launched[MAX_BATCH] = {};
    for (size_t first = 0; first < count; first++) {
        if (launched[first])
            continue;
        // A plan holds no pointer, so equal bytes mean equal blurs.
        const launch_item *alike[MAX_BATCH];
        unsigned found = 0;
        for (size_t i = first; i < count; i++)
            if (items[i].step == items[first].step ||
                memcmp(items[i].step->plan, items[first].step->plan, sizeof(blur_plan)) == 0) {
                alike[found++] = &items[i];
                launched[i] = true;
            }
        launch_together(alike, found, stream);
    }
    return cuda_check(cudaGetLastError(), "launching blur", err);
}
