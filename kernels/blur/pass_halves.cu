// A u8 Gaussian's pass on the tensor cores: the tile, in f16, times a banded matrix. A warp makes 32 rows of
// sums.
#include "kernels/blur/halves.cuh"
#include "kernels/blur/pass.cuh"

namespace blur
{
namespace
{

constexpr int STEP = HalfBand::ROWS, RUN = 2 * STEP, MOST_RUNS = 8, BLOCKS = 3;

// The window's table, in whole vectors.
__host__ __device__ int window_words(int radius)
{
    return (Window<float, false>::table_size(radius) + 3) / 4 * 4;
}

// The same 16 rows are one step's input for the lower sums, and the next one's for the upper.
__device__ __forceinline__ void add_steps(float (&sums)[2][4][4], const __half *tile, HalfBand band,
                                          int first, int steps)
{
    const int lane = threadIdx.x % WARP;
    const __half *rows = tile + (threadIdx.x / WARP * RUN + lane % 16) * PITCH<__half> + lane / 16 * 8;
    unsigned values[2][2][4];
    const auto load = [&](unsigned(&words)[2][4]) {
        load_transposed_fragments(words[0], rows);
        load_transposed_fragments(words[1], rows + 16);
        rows += STEP * PITCH<__half>;
    };
    const auto add_step = [&](int step, int upper) {
        unsigned weights[4];
        band.fragment(weights, first + step);
        load(values[!upper]);
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const unsigned *words = &values[upper ^ i / 4][i % 4 / 2][i % 2 * 2];
            multiply_add(sums[i / 4][i % 4], weights, words[0], words[1]);
        }
    };
    load(values[0]);
#pragma unroll 1
    for (int step = 0; step + 1 < steps; step += 2) {
        add_step(step, 0);
        add_step(step + 1, 1);
    }
    if (steps % 2)
        add_step(steps - 1, 0);
}

__global__ void __launch_bounds__(MOST_RUNS *WARP, BLOCKS)
    blur_halves(const __grid_constant__ Arrays arrays, TileGrid grid, const __grid_constant__ blur_plan plan,
                const __grid_constant__ blur_pass pass, PassTiling tiling)
{
    extern __shared__ uint4 shared_chunks[];
    const PassBlock block{arrays, plan, pass, reinterpret_cast<Segment *>(shared_chunks)};
    float *const table = reinterpret_cast<float *>(block.segments + WARP);
    const Window<float, false> window(pass.radius, plan.border, table);
    const HalfBand band{reinterpret_cast<unsigned *>(table) + window_words(pass.radius)};
    __half *const tile = reinterpret_cast<__half *>(band.pairs + band.table_size(pass.radius));
    window.fill(pass.falloff, blockDim.x - 1 - threadIdx.x < WARP ? threadIdx.x % WARP : WARP, half_weight);
    block.find_segments(grid.first + blockIdx.x, tiling);
    band.fill(window);

    float sums[2][4][4] = {};
#pragma unroll 1
    for (int first = 0; first < band.steps(pass.radius); first += tiling.chunk / STEP) {
        const int steps = min(tiling.chunk / STEP, band.steps(pass.radius) - first);
        block.load<uint8_t, __half>(tile, first * STEP - pass.radius, tiling.rows + (steps - 1) * STEP);
        add_steps(sums, tile, band, first, steps);
        __syncthreads();
    }

    float *const results = reinterpret_cast<float *>(tile);
    float *const own =
        results + (threadIdx.x / WARP * RUN + threadIdx.x % WARP / 4) * PITCH<float> + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < 16; i++) {
        const float *pair = &sums[i / 8][i % 4][i / 4 % 2 * 2];
        *reinterpret_cast<float2 *>(own + i / 4 * 8 * PITCH<float> + i % 4 * 8) = {pair[0], pair[1]};
    }
    block.store<uint8_t, __half>(results, 0, tiling.rows, WeightedMean<float>{window, WEIGHT_SCALE});
}

} // namespace

void launch_halves_pass(const Launch &launch, const blur_plan &plan, const blur_pass &pass)
{
    PassTiling tiling = plan_pass_tiling(pass, RUN, MOST_RUNS);
    const int tables =
        WARP * sizeof(Segment) + (window_words(pass.radius) + HalfBand::table_size(pass.radius)) * 4;
    const int row_bytes = PITCH<__half> * sizeof(__half), steps = HalfBand::steps(pass.radius);
    const int results_bytes = tiling.rows * PITCH<float> * sizeof(float);
    const int room =
        (std::max(shared_bytes_each(BLOCKS) - tables, results_bytes) / row_bytes - tiling.rows) / STEP + 1;
    tiling.chunk = divide_up(steps, divide_up(steps, room)) * STEP;
    run_pass(launch, blur_halves, plan, pass, tiling, RUN,
             tables + std::max((tiling.rows + tiling.chunk - STEP) * row_bytes, results_bytes));
}

} // namespace blur
