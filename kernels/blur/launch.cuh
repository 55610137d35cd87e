// The launchers of blur's kernels, one for each blur_method, and what they share on the host.
#pragma once

#include "kernels/blur/blur.h"

#include <cuda_runtime_api.h>

namespace blur
{

constexpr int DEFAULT_SHARED_BYTES = 48 << 10; // what a block may have without asking

struct Launch {
    const blur_plan &plan;
    const void *in;
    void *out, *scratch;
    cudaStream_t stream;
};

void launch_nine(const Launch &launch);
void launch_matrix_box(const Launch &launch);
void launch_matrix_gaussian(const Launch &launch);
void launch_running(const Launch &launch);
void launch_tile(const Launch &launch);
void launch_columns(const Launch &launch); // from `in` to `scratch`
void launch_rows(const Launch &launch);    // to `out`, from `scratch` if the plan is vertical

// sample / channels, without a division.
__device__ inline int pixel_of(unsigned sample, int channels)
{
    return channels == 3 ? sample / 3 : sample >> channels / 2;
}

// Where a block of a one-dimensional grid lies among `strips` by `bands` tiles of each image.
struct TileGrid {
    unsigned strips, bands;

    __device__ unsigned strip() const
    {
        return blockIdx.x % strips;
    }

    __device__ unsigned band() const
    {
        return blockIdx.x / strips % bands;
    }

    __device__ unsigned image() const
    {
        return blockIdx.x / strips / bands;
    }
};

inline TileGrid tile_grid(int64_t width, int strip_width, int64_t height, int band_height)
{
    return {unsigned(divide_up(width, strip_width)), unsigned(divide_up(height, band_height))};
}

// The height of a block's band, for `strips` strips an image: at most `tallest`, rounded up to whole `unit`s,
// and such that the last wave of blocks is nearly full.
int band_rows(const image &image, int64_t strips, int blocks_per_sm, int unit, int tallest);

// Past the limit of a grid this gives 0, which fails the launch.
inline unsigned block_count(int64_t a, int64_t b, int64_t c)
{
    return a * b * c > INT32_MAX ? 0 : unsigned(a * b * c);
}

} // namespace blur
