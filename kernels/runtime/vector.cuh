// Elements that move between registers and memory in the widest accesses.
#pragma once

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

template <class T, int COUNT = 16 / sizeof(T)>
struct alignas(sizeof(T) * COUNT < 16 ? sizeof(T) * COUNT : 16) Vector {
    static constexpr int SIZE = COUNT;
    T at[COUNT];
};

__device__ inline void prefetch_to_l2(const void *address)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}
