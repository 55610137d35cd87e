// Moves a strip of a u8 image between global and shared memory, 16 rows a step and 16 bytes an access,
// wherever its rows start. Half a warp serves each row.
#pragma once

#include "kernels/blur/instructions.cuh"
#include "kernels/blur/launch.cuh"

namespace blur
{

constexpr int STEP_ROWS = 16, CHUNK = 16, ROW_LANES = 16, STRIP_THREADS = STEP_ROWS * ROW_LANES;

// The 16 bytes that start `shift` bytes into chunks[0].
__device__ inline uint4 read_shifted(const uint4 *chunks, int shift)
{
    const uint4 low = chunks[0], high = chunks[1];
    unsigned words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 6; i++)
        words[i] = shift & 8 ? words[i + 2] : words[i];
#pragma unroll
    for (int i = 0; i < 5; i++)
        words[i] = shift & 4 ? words[i + 1] : words[i];
#pragma unroll
    for (int i = 0; i < 4; i++)
        words[i] = __funnelshift_r(words[i], words[i + 1], 8 * shift);
    return {words[0], words[1], words[2], words[3]};
}

// WIDTH bytes of results, from PAD more on each side. Bytes out of the blur's reach are left as they are.
template <int WIDTH, int PAD>
struct Strip {
    // Odd numbers of chunks, so that rows start in different banks.
    static constexpr int IN_CHUNKS = (WIDTH + 2 * PAD) / CHUNK + 1, OUT_CHUNKS = WIDTH / CHUNK + 1;
    using InRows = uint4[STEP_ROWS][IN_CHUNKS];
    using OutRows = uint4[STEP_ROWS][OUT_CHUNKS];

    const blur_plan &plan;
    const int lane = threadIdx.x % ROW_LANES, row = threadIdx.x / ROW_LANES;
    int row_bytes, left, top, rows;
    const uint8_t *in;             // the image
    uint8_t *out;                  // the strip's first byte in this thread's row
    int first, end;                // the places in a row of InRows that are read from within the image
    int left_margin, margin_count; // how many places before `first`, and in all, come from the border

    __device__ Strip(const uint8_t *images, uint8_t *results, const blur_plan &blur, TileGrid grid,
                     int band_rows)
        : plan(blur)
    {
        const int reach = plan.radius * plan.image.channels;
        row_bytes = int(plan.image.width) * plan.image.channels;
        left = grid.strip() * WIDTH;
        top = grid.band() * band_rows;
        rows = min(band_rows, int(plan.image.height) - top);
        int64_t start = grid.image() * plan.image.height * row_bytes;
        in = images + start;
        out = results + start + int64_t(top + row) * row_bytes + left;
        first = PAD - min(left, reach);
        end = PAD + min(row_bytes - left, WIDTH + reach);
        left_margin = first - (PAD - reach);
        margin_count = left_margin + PAD + min(row_bytes - left, WIDTH) + reach - end;
    }

    __device__ int margin_place(int i) const
    {
        return i - left_margin + (i < left_margin ? first : end);
    }

    // Notes which byte of a row each place in the margins repeats. A barrier must follow.
    __device__ void find_margin_sources(int (&sources)[2 * PAD]) const
    {
        const int channels = plan.image.channels;
        for (int i = threadIdx.x; i < margin_count; i += STRIP_THREADS) {
            int shifted = left - PAD + margin_place(i) + PAD * channels; // to be positive
            sources[i] =
                int(border_source(plan.border, shifted / channels - PAD, plan.image.width)) * channels +
                shifted % channels;
        }
    }

    // Step 0 starts one radius above the results. NULL for a blank row, or one that no result needs.
    __device__ const uint8_t *source_row(int step) const
    {
        int offset = step * STEP_ROWS + row, y = top - plan.radius + offset;
        if (unsigned(y) >= unsigned(plan.image.height))
            y = int(border_source(plan.border, y, plan.image.height));
        return y < 0 || offset >= rows + 2 * plan.radius ? nullptr : in + int64_t(y) * row_bytes;
    }

    // Copies the aligned chunks that cover the row, so it arrives shifted by its misalignment.
    __device__ void start_load(InRows &to, int step) const
    {
        if (const uint8_t *source = source_row(step)) {
            const int shift = uintptr_t(source) % CHUNK;
            const uint4 *from = reinterpret_cast<const uint4 *>(source + (left - PAD - shift)) + lane;
            const int low = first + shift - CHUNK - lane * CHUNK, high = end + shift - lane * CHUNK;
#pragma unroll
            for (int i = 0; i < IN_CHUNKS; i += ROW_LANES)
                if ((i > 0 || low < 0) && i * CHUNK < high)
                    copy_async(&to[row][lane + i], from + i);
        }
        end_copy_group();
    }

    // Once the copies have arrived: undoes the shift, and fills in what lies outside the image.
    __device__ void finish_load(InRows &to, int step, const int (&margin_sources)[2 * PAD]) const
    {
        const int step_top = top - plan.radius + step * STEP_ROWS;
        if (row_bytes % CHUNK == 0 && margin_count == 0 && step_top >= 0 &&
            step_top + STEP_ROWS <= int(plan.image.height))
            return;

        const uint8_t *source = source_row(step);
        __syncwarp();
        if (row_bytes % CHUNK != 0) {
#pragma unroll
            for (int i = 0; i < IN_CHUNKS - 1; i += ROW_LANES) {
                const bool within = lane + i < IN_CHUNKS - 1;
                uint4 chunk = read_shifted(&to[row][within ? lane + i : i], uintptr_t(source) % CHUNK);
                __syncwarp();
                if (within)
                    to[row][lane + i] = chunk;
            }
            __syncwarp();
        }
        if (!source) {
            for (int i = lane; i < IN_CHUNKS; i += ROW_LANES)
                to[row][i] = {};
            return;
        }
#pragma unroll 4
        for (int i = lane; i < margin_count; i += ROW_LANES)
            reinterpret_cast<uint8_t *>(to[row])[margin_place(i)] =
                margin_sources[i] < 0 ? 0 : __ldg(source + margin_sources[i]);
    }

    // Stores the results from `offset` rows below the top.
    __device__ void store(const OutRows &from, int offset) const
    {
        if (offset + row >= rows)
            return;
        uint8_t *to = out + int64_t(offset) * row_bytes;
        const int width = min(WIDTH, row_bytes - left);
        if (row_bytes % CHUNK == 0) {
#pragma unroll
            for (int i = 0; i < WIDTH / CHUNK; i += ROW_LANES)
                if ((lane + i) * CHUNK < width)
                    reinterpret_cast<uint4 *>(to)[lane + i] = from[row][lane + i];
            return;
        }

        const int head = min(int(-uintptr_t(to) % CHUNK), width), chunks = (width - head) / CHUNK;
#pragma unroll
        for (int i = 0; i < WIDTH / CHUNK; i += ROW_LANES)
            if (lane + i < chunks)
                reinterpret_cast<uint4 *>(to + head)[lane + i] = read_shifted(&from[row][lane + i], head);
        const uint8_t *bytes = reinterpret_cast<const uint8_t *>(from[row]);
        const int tail = head + chunks * CHUNK + lane;
        if (lane < head)
            to[lane] = bytes[lane];
        if (tail < width)
            to[tail] = bytes[tail];
    }
};

} // namespace blur
