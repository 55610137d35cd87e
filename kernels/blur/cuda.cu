#include "kernels/blur/launch.cuh"
#include "kernels/runtime/cuda_check.h"

#include <cstring>

static int count_multiprocessors()
{
    int device = 0, count = 1;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
    return count;
}

int blur::Launch::band_rows(int64_t strips, int blocks_per_sm, int unit, int tallest) const
{
    static const int multiprocessors = count_multiprocessors();
    const image &image = plan.image;
    uint64_t wave = multiprocessors * blocks_per_sm, all_strips = items * image.batch * strips;
    uint64_t waves = divide_up(all_strips * divide_up(image.height, tallest), wave);
    return divide_up(image.height, waves * wave / all_strips * unit) * unit;
}

static void launch_copy(const blur::Launch &launch, uint64_t bytes)
{
    const part own = slice_part(launch.slice, 0, 1, divide_up(bytes, DEVICE_ALIGNMENT), 1);
    const uint64_t first = own.first * DEVICE_ALIGNMENT;
    for (unsigned i = 0; i < launch.items && own.count > 0; i++)
        cudaMemcpyAsync(static_cast<char *>(launch.arrays.of[i].out) + first,
                        static_cast<const char *>(launch.arrays.of[i].in) + first,
                        smaller(own.count * DEVICE_ALIGNMENT, bytes - first), cudaMemcpyDefault,
                        launch.stream);
}

static void launch_together(const launch_item *const *items, unsigned count, cudaStream_t stream)
{
    const step *step = items[0]->step;
    blur::Launch launch{
        *static_cast<const blur_plan *>(step->plan), {}, count, items[0]->memory.slice, 0, 1, stream};
    for (unsigned i = 0; i < count; i++)
        launch.arrays.of[i] = {items[i]->memory.x, items[i]->memory.result};
    switch (launch.plan.method) {
    case BLUR_COPY:
        launch_copy(launch, array_bytes(&step->x));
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
        launch.phases = 2;
        for (unsigned i = 0; i < count; i++)
            launch.arrays.of[i].out = items[i]->memory.scratch;
        blur::launch_columns(launch);
        launch.phase++;
        for (unsigned i = 0; i < count; i++)
            launch.arrays.of[i] = {items[i]->memory.scratch, items[i]->memory.result};
        blur::launch_rows(launch);
        break;
    case BLUR_ROWS:
        blur::launch_rows(launch);
        break;
    }
}

int blur_run_cuda(const launch_item *items, size_t count, cudaStream_t stream, error *err)
{
    bool launched[MAX_BATCH] = {};
    for (size_t first = 0; first < count; first++) {
        if (launched[first])
            continue;
        // Plans start zeroed and hold no pointer, so equal blurs have equal bytes.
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
