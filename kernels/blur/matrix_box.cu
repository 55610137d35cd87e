// The u8 box in 8-bit integers, exactly. A row's sum takes 16 bits, so its two bytes go down the columns
// apart.
#include "kernels/blur/matrix.cuh"

namespace blur
{
namespace
{

template <int PAD_, int DEPTH_, int TILES_, int BLOCKS_>
struct Box {
    using Sum = int;
    static constexpr bool BOX = true;
    static constexpr int PAD = PAD_, DEPTH = DEPTH_, TILES = TILES_, BLOCKS = BLOCKS_;
    static constexpr int PAIRS = PAD / CHUNK + 1; // of chunks, that a tile reads

    unsigned across[PAIRS][4], down[DEPTH / 2][4];
    unsigned history[TILES][2][2][DEPTH] = {}; // by half of the columns, byte of the sums, and age
    int taps;
    // A whole window's mean is byte `mean_byte` of the high word of its sum times `reciprocal`.
    unsigned reciprocal, mean_byte;

    __device__ static int stored(int weight)
    {
        return weight;
    }

    __device__ static int column_scale(int total)
    {
        return total;
    }

    // Two warps interleave, so that each one's tiles lie a pair of chunks apart and share their fragments.
    __device__ static int tile_left(int tile)
    {
        int warp = threadIdx.x / 32;
        return (warp / 2 * 2 * TILES + warp % 2 + 2 * tile) * TILE;
    }

    __device__ explicit Box(const Band<int> &band) : taps(2 * band.radius + 1)
    {
        // Sums are below 256 counts, so 32 bits of fraction are exact up to a count of 2^12, and 40 up to
        // 2^16.
        unsigned count = taps * taps, whole = UINT32_MAX / count, left_over = UINT32_MAX % count + 1;
        mean_byte = count > 256;
        reciprocal = (mean_byte ? whole * 256 + left_over * 256 / count : whole) + 1;

#pragma unroll
        for (int i = 0; i < 4; i++) {
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair++) {
                across[pair][i] = 0;
#pragma unroll
                for (int k = 0; k < 4; k++)
                    across[pair][i] += band.across(i % 2, (2 * pair + i / 2) * CHUNK - PAD + 4 * band.t + k)
                                       << 8 * k;
            }
#pragma unroll
            for (int pair = 0; pair < DEPTH / 2; pair++) {
                down[pair][i] = 0;
#pragma unroll
                for (int k = 0; k < 4; k++)
                    down[pair][i] += band.down(i % 2, 2 * pair + i / 2, 2 * band.t + k % 2 + k / 2 * 8)
                                     << 8 * k;
            }
        }
    }

    __device__ void push(const uint4 *rows)
    {
        int sums[TILES][2][4] = {};
#pragma unroll
        for (int pair = 0; pair < TILES + PAIRS - 1; pair++) {
            unsigned words[4];
            load_fragments(words, rows + 2 * pair);
#pragma unroll
            for (int tile = 0; tile < TILES; tile++)
                if (pair >= tile && pair - tile < PAIRS) {
                    multiply_add(sums[tile][0], across[pair - tile], words[0], words[1]);
                    multiply_add(sums[tile][1], across[pair - tile], words[2], words[3]);
                }
        }
#pragma unroll
        for (int tile = 0; tile < TILES; tile++)
#pragma unroll
            for (int half = 0; half < 2; half++) {
                auto &bytes = history[tile][half];
#pragma unroll
                for (int age = DEPTH - 1; age > 0; age--) {
                    bytes[0][age] = bytes[0][age - 1];
                    bytes[1][age] = bytes[1][age - 1];
                }
                unsigned upper = __byte_perm(sums[tile][0][2 * half], sums[tile][0][2 * half + 1], 0x5140);
                unsigned lower = __byte_perm(sums[tile][1][2 * half], sums[tile][1][2 * half + 1], 0x5140);
                bytes[0][0] = __byte_perm(upper, lower, 0x5410);
                bytes[1][0] = __byte_perm(upper, lower, 0x7632);
            }
    }

    template <class Emit>
    __device__ void finish(const int (&row_counts)[2], const int *column_counts, Emit emit) const
    {
        // Counts only fall toward the edges, so the ends of a lane's columns speak for all.
        if (__all_sync(~0u, min(row_counts[0], row_counts[1]) == taps &&
                                column_counts[tile_left(0)] == taps &&
                                column_counts[tile_left(TILES - 1) + 3] == taps))
            finish(taps * taps / 2, mean_byte, emit,
                   [&](int sum, int, int) { return __umulhi(sum, reciprocal); });
        else
            finish(0, 0, emit, [&](int sum, int half, int column) {
                return rounded_mean(sum, row_counts[half] * column_counts[column]);
            });
    }

    template <class Emit, class Divide>
    __device__ void finish(int bias, unsigned byte, Emit emit, Divide divide) const
    {
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            int sums[2][2][4] = {{{bias, bias, bias, bias}}, {{bias, bias, bias, bias}}};
#pragma unroll
            for (int age = 0; age < DEPTH; age += 2)
#pragma unroll
                for (int i = 0; i < 4; i++)
                    multiply_add(sums[i / 2][i % 2], down[age / 2], history[tile][i / 2][i % 2][age],
                                 history[tile][i / 2][i % 2][age + 1]);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                unsigned means[4];
#pragma unroll
                for (int x = 0; x < 4; x++)
                    means[x] =
                        divide(sums[x / 2][0][2 * half + x % 2] + 256 * sums[x / 2][1][2 * half + x % 2],
                               half, tile_left(tile) + x);
                emit(tile_left(tile), half, pack_bytes(means, byte));
            }
        }
    }
};

} // namespace

void launch_matrix_box(const Launch &launch)
{
    static_assert(MATRIX_MAX_BOX_RADIUS == 64, "the last filter must reach this far");
    launch_first_fit<Box<16, 2, 4, 3>, Box<32, 2, 4, 2>, Box<16, 4, 4, 2>, Box<64, 4, 4, 2>,
                     Box<128, 6, 2, 1>, Box<64, 10, 2, 1>, Box<256, 10, 2, 1>>(launch);
}

} // namespace blur
