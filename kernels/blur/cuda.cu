#include "kernels/blur/launch.cuh"
#include "kernels/runtime/cuda_check.h"

int blur_run_cuda(const step *step, const step_memory *memory, cudaStream_t stream, error *err)
{
    const blur::Launch launch{*static_cast<const blur_plan *>(step->plan), memory->operands[OPERAND_X],
                              memory->result, memory->scratch, stream};
    switch (launch.plan.method) {
    case BLUR_COPY:
        cudaMemcpyAsync(launch.out, launch.in, array_bytes(&step->x), cudaMemcpyDefault, stream);
        break;
    case BLUR_MATRIX:
        if (launch.plan.falloff == 0)
            blur::launch_matrix_box(launch);
        else
            blur::launch_matrix_gaussian(launch);
        break;
    case BLUR_RUNNING:
        blur::launch_running(launch);
        break;
    case BLUR_TILE:
        blur::launch_tile(launch);
        break;
    case BLUR_PASSES:
        blur::launch_columns(launch);
        blur::launch_rows(launch);
        break;
    case BLUR_ROWS:
        blur::launch_rows(launch);
        break;
    }
    return cuda_check(cudaGetLastError(), "launching blur", err);
}
