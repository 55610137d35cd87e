#include "kernels/blur/launch.cuh"
#include "kernels/runtime/cuda_check.h"

#include <algorithm>

static int count_multiprocessors()
{
    int device = 0, count = 1;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
    return count;
}

int blur::band_rows(const image &image, int64_t strips, int blocks_per_sm, int unit, int tallest)
{
    static const int multiprocessors = count_multiprocessors();
    uint64_t wave = multiprocessors * blocks_per_sm, all_strips = image.batch * strips;
    uint64_t waves = divide_up(all_strips * divide_up(image.height, tallest), wave);
    return divide_up(image.height, waves * wave / all_strips * unit) * unit;
}

int blur_run_cuda(const step *step, const step_memory *memory, cudaStream_t stream, error *err)
{
    const blur::Launch launch{*static_cast<const blur_plan *>(step->plan), memory->x, memory->result,
                              memory->scratch, stream};
    switch (launch.plan.method) {
    case BLUR_COPY:
        cudaMemcpyAsync(launch.out, launch.in, array_bytes(&step->x), cudaMemcpyDefault, stream);
        break;
    case BLUR_NINE:
        blur::launch_nine(launch);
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
