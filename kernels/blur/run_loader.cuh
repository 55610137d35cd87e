// Reads a thread's run of neighbouring samples from any row of an integer image, border included.
#pragma once

#include "kernels/blur/blur.h"
#include "kernels/blur/chunk.cuh"
#include "kernels/blur/mean.cuh"
#include "kernels/runtime/vector.cuh"

namespace blur
{

// T is unsigned, and stands for i16 too.
template <class T, int RUN>
struct RunLoader {
    static constexpr int CHUNKS = RUN * sizeof(T) / CHUNK, PER_WORD = 4 / sizeof(T), PER_CHUNK = 4 * PER_WORD;

    // As it arrives: `shift` bytes into the chunks. Unless it is present, the chunks mean nothing.
    struct Run {
        uint4 chunks[CHUNKS + 1];
        int shift;
        bool present;
    };

    const image_blur &plan;
    const T *first; // in the image's first row; it may lie outside
    unsigned row_bytes;
    bool blank;
    const int *sources; // if the run crosses an edge, where its samples come from, counted from `first`

    static constexpr int NO_SOURCE = INT32_MIN;

    __device__ const char *in_row(unsigned y) const
    {
        return reinterpret_cast<const char *>(first) + uint64_t(y) * row_bytes;
    }

    __device__ void load(Run &run, int y) const
    {
        const int height = int(plan.image.height);
        if (unsigned(y) >= unsigned(height))
            y = int(border_source(plan.border, y, unhoisted(height)));
        run.present = y >= 0 && !blank;
        const char *start = in_row(y);
        if (run.present && !sources) {
            run.shift = uintptr_t(start) % CHUNK;
            const uint4 *from = reinterpret_cast<const uint4 *>(uintptr_t(start) / CHUNK * CHUNK);
#pragma unroll
            for (int i = 0; i <= CHUNKS; i++)
                if (i < CHUNKS || run.shift)
                    run.chunks[i] = __ldg(from + i);
        } else if (run.present) {
            unsigned samples[RUN];
#pragma unroll
            for (int i = 0; i < RUN; i++)
                samples[i] =
                    sources[i] == NO_SOURCE ? 0 : __ldg(reinterpret_cast<const T *>(start) + sources[i]);
#pragma unroll
            for (int i = 0; i < CHUNKS; i++)
                run.chunks[i] = pack_chunk<T>(samples + i * PER_CHUNK);
            run.shift = 0;
        }
    }

    __device__ void prefetch(int y) const
    {
        if (unsigned(y) < unsigned(plan.image.height) && !blank && !sources)
            prefetch_to_l2(in_row(y));
    }

    __device__ void add(int (&sums)[RUN], const Run &run, int8_t factor) const
    {
        if (!run.present)
            return;
#pragma unroll
        for (int i = 0; i < CHUNKS; i++) {
            uint4 chunk = run.chunks[i];
            if (row_bytes % CHUNK != 0)
                chunk = shift_chunks(chunk, run.chunks[i + 1], run.shift);
            const unsigned words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
            const auto add_as = [&](auto sample) {
#pragma unroll
                for (int k = 0; k < PER_CHUNK; k++) {
                    int &sum = sums[i * PER_CHUNK + k];
                    sum = add_sample<decltype(sample)>(sum, words[k / PER_WORD], k % PER_WORD, factor);
                }
            };
            if (sizeof(T) == 2 && plan.image.dtype == DTYPE_I16)
                add_as(int16_t());
            else
                add_as(T());
        }
    }
};

} // namespace blur
