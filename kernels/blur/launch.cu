#include "kernels/blur/launch.cuh"

namespace blur
{

static int device_attribute(cudaDeviceAttr attribute)
{
    int device = 0, value = 1;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&value, attribute, device);
    return value;
}

int multiprocessors()
{
    static const int count = device_attribute(cudaDevAttrMultiProcessorCount);
    return count;
}

int shared_bytes_each(int blocks)
{
    static const int all = device_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    static const int reserved = all - device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    return all / blocks - reserved;
}

int Launch::band_rows(int64_t strips, int blocks_per_sm, int unit, int tallest) const
{
    const image &image = plan.image;
    uint64_t wave = multiprocessors() * blocks_per_sm, all_strips = items * image.batch * strips;
    uint64_t waves = divide_up(all_strips * divide_up(image.height, tallest), wave);
    return divide_up(image.height, waves * wave / all_strips * unit) * unit;
}

} // namespace blur
