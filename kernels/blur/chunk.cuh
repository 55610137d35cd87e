// 16-byte accesses to rows that start anywhere.
#pragma once

#include <cstdint>

#include <cuda_runtime_api.h>

namespace blur
{

constexpr int CHUNK = sizeof(uint4);

// The 16 bytes that start `shift` bytes into `low`.
__device__ inline uint4 shift_chunks(uint4 low, uint4 high, int shift)
{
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

// Copies `bytes` from shared memory, which must hold one chunk more. `lanes` threads share the work, at least
// 16, and it takes them at most ROUNDS rounds.
template <int ROUNDS>
__device__ void store_unaligned(uint8_t *to, const uint4 *from, int bytes, int lane, int lanes)
{
    const int head = min(int(-uintptr_t(to) % CHUNK), bytes), chunks = (bytes - head) / CHUNK;
#pragma unroll
    for (int round = 0; round < ROUNDS; round++)
        if (int i = lane + round * lanes; i < chunks)
            reinterpret_cast<uint4 *>(to + head)[i] = shift_chunks(from[i], from[i + 1], head);
    const int tail = head + chunks * CHUNK + lane;
    if (lane < head)
        to[lane] = reinterpret_cast<const uint8_t *>(from)[lane];
    if (tail < bytes)
        to[tail] = reinterpret_cast<const uint8_t *>(from)[tail];
}

} // namespace blur
