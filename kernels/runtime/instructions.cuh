// The PTX that kernels need, with stand-ins for sm_75. In a warp's fragments, lane 4g + t holds
// rows g and g + 8 of A and of the product, and column g of B.
#pragma once

#include <cstdint>

#include <cuda_fp16.h>

__device__ inline uint64_t device_clock_ns()
{
    uint64_t ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

// Starts a copy from global to shared memory, of 4, 8 or some 16 bytes.
template <class T>
__device__ void copy_async(T *to, const T *from)
{
#if __CUDA_ARCH__ >= 800
    const unsigned address = __cvta_generic_to_shared(to);
    if constexpr (sizeof(T) < 16)
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from), "n"(sizeof(T))
                     : "memory");
    else
#pragma unroll
        for (unsigned at = 0; at < sizeof(T); at += 16)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address + at),
                         "l"(reinterpret_cast<const char *>(from) + at)
                         : "memory");
#else
    *to = *from;
#endif
}

__device__ inline void end_copy_group()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for this thread's groups of copies, all but the last PENDING.
template <int PENDING>
__device__ void await_copy_groups()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

// Lane 8m + g names 16 bytes of shared memory, and lane 4g + t gets their word t as words[m].
__device__ inline void load_fragments(unsigned (&words)[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(unsigned(__cvta_generic_to_shared(row)))
                 : "memory");
}

// The same for matrices of f16 that are transposed on the way: lane 4g + t gets column g of rows 2t and 2t
// + 1.
__device__ inline void load_transposed_fragments(unsigned (&words)[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(unsigned(__cvta_generic_to_shared(row)))
                 : "memory");
}

// sums (16 by 8) += a (16 by 16) times b, in f16. Lane t holds k = 2t and 2t + 1, and those 8 further.
__device__ inline void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1)
{
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
    for (int k = 0; k < 2; k++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
            "{%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(k ? b1 : b0));
#endif
}

// sums (16 by 8) += a (16 by 32) times b, in u8. Lane t holds k = 4t to 4t + 3, and those 16 further.
__device__ inline void multiply_add(int (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1)
{
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
    for (int i = 0; i < 4; i++)
        asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
            : "r"(a[i]), "r"(i / 2 ? b1 : b0));
#endif
}

// sum + factor * the sample that is `index` into a word of T's, in one instruction.
template <class T>
__device__ int add_sample(int sum, unsigned word, int index, int8_t factor)
{
    unsigned factors = unsigned(uint8_t(factor)) << 8 * index;
    if constexpr (sizeof(T) == 1)
        asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(word), "r"(factors));
    else if constexpr (T(-1) > 0)
        asm("dp2a.lo.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(word), "r"(factors));
    else
        asm("dp2a.lo.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(word), "r"(factors));
    return sum;
}

// The sum over this lane and those below it. The shuffle's own predicate saves a select.
__device__ inline unsigned scan_warp(unsigned value)
{
#pragma unroll
    for (int step = 1; step < 32; step *= 2)
        asm volatile("{ .reg .u32 other; .reg .pred found; shfl.sync.up.b32 other|found, %0, %1, 0, -1; "
                     "@found add.u32 %0, %0, other; }"
                     : "+r"(value)
                     : "r"(step));
    return value;
}

__device__ inline unsigned sum_warp(unsigned value)
{
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(~0u, value);
#else
    return __shfl_sync(~0u, scan_warp(value), 31);
#endif
}

// Hides where a value came from. What a rare path derives from it is then worked out in that path, and not
// before the loop, where it would hold registers throughout.
__device__ inline int unhoisted(int value)
{
    asm volatile("" : "+r"(value));
    return value;
}

template <class T>
__device__ const T *unhoisted(const T *global)
{
    asm volatile("" : "+l"(global));
    __builtin_assume(__isGlobal(global));
    return global;
}

// Within one ulp.
__device__ inline float reciprocal(float value)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

__device__ inline unsigned pack_halves(float low, float high)
{
    __half2_raw pair = __floats2half2_rn(low, high);
    return pair.x | unsigned(pair.y) << 16;
}

// Two f16 of the bytes of `word` that digits 0 and 2 of the selector pick, where 4 picks a 1. Its other
// digits are 5, which puts 0x64 above each byte: from 1024 on, an f16 counts in ones.
__device__ inline unsigned bytes_as_halves(unsigned word, unsigned selector)
{
    asm("sub.f16x2 %0, %1, %2;" : "=r"(word) : "r"(__byte_perm(word, 0x6401, selector)), "r"(0x64006400));
    return word;
}

__device__ inline unsigned multiply_halves(unsigned a, unsigned b)
{
    asm("mul.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

__device__ inline float round_to_half(float value)
{
    return __half2float(__float2half_rn(value));
}
