// The launchers of blur's kernels, one for each blur_method and each kind of pass, and what they share on the
// host.
#pragma once

#include "kernels/blur/blur.h"

#include <cuda_runtime_api.h>

namespace blur
{

constexpr int DEFAULT_SHARED_BYTES = 48 << 10; // what a block may have without asking

int multiprocessors();
// The shared memory that a block may have if `blocks` are to fit an SM.
int shared_bytes_each(int blocks);

// What a kernel reads and writes for each of the items that share its launch, which blockIdx.y counts.
struct Arrays {
    struct {
        const void *in;
        void *out;
    } of[MAX_BATCH];

    template <class T>
    __device__ const T *in() const
    {
        const T *array = static_cast<const T *>(of[blockIdx.y].in);
        __builtin_assume(__isGlobal(array));
        return array;
    }

    template <class T>
    __device__ T *out() const
    {
        T *array = static_cast<T *>(of[blockIdx.y].out);
        __builtin_assume(__isGlobal(array));
        return array;
    }
};

// sample / channels, without a division.
__device__ inline int pixel_of(unsigned sample, int channels)
{
    return channels == 3 ? sample / 3 : sample >> channels / 2;
}

// Where a block lies among `strips` by `bands` tiles of each image.
struct TileGrid {
    unsigned strips, bands;
    unsigned first = 0; // the tile of the launch's first block

    __device__ unsigned strip() const
    {
        return (first + blockIdx.x) % strips;
    }

    __device__ unsigned band() const
    {
        return (first + blockIdx.x) / strips % bands;
    }

    __device__ unsigned image() const
    {
        return (first + blockIdx.x) / strips / bands;
    }
};

inline TileGrid tile_grid(int64_t width, int strip_width, int64_t height, int band_height)
{
    return {unsigned(divide_up(width, strip_width)), unsigned(divide_up(height, band_height))};
}

// One kernel's part in a slice of a step, for all the items that share the plan.
struct Launch {
    const image_blur &plan;
    Arrays arrays;
    unsigned items;
    struct slice slice;
    unsigned phase, phases;
    cudaStream_t stream;

    // The height of a block's band, for `strips` strips an image: at most `tallest`, rounded up to whole
    // `unit`s, and such that the last wave of blocks is nearly full.
    int band_rows(int64_t strips, int blocks_per_sm, int unit, int tallest) const;

    // Runs kernel(arrays, grid, rest...) on the slice's part of the tiles of `images` images.
    template <class... Params, class... Rest>
    void run(void (*kernel)(Arrays, TileGrid, Params...), TileGrid grid, uint64_t images, unsigned threads,
             size_t shared_bytes, const Rest &...rest) const
    {
        const uint64_t tiles = images * grid.strips * grid.bands;
        const part own = slice_part(slice, phase, phases, tiles, 1);
        if (own.count == 0)
            return;
        if (shared_bytes > DEFAULT_SHARED_BYTES) // always to the same, since other threads launch it too
            cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes_each(1));
        grid.first = own.first;
        const dim3 blocks(tiles > INT32_MAX ? 0 : own.count, items); // 0 fails the launch
        kernel<<<blocks, threads, shared_bytes, stream>>>(arrays, grid, rest...);
    }
};

void launch_nine(const Launch &launch);
void launch_matrix_box(const Launch &launch);
void launch_matrix_gaussian(const Launch &launch);
void launch_running(const Launch &launch);
void launch_tile(const Launch &launch);
void launch_narrow(const Launch &launch);

void launch_taps_pass(const Launch &launch, const blur_plan &plan, const blur_pass &pass);
void launch_box_pass(const Launch &launch, const blur_plan &plan, const blur_pass &pass);
void launch_halves_pass(const Launch &launch, const blur_plan &plan, const blur_pass &pass);

} // namespace blur
