// Launches that several items share. A kernel takes a Gathered of its own item, which blockIdx.y picks.
#pragma once

#include "kernels/op.h"
#include "kernels/runtime/cuda_check.h"

template <class Item>
struct Gathered {
    struct Entry {
        Item item;
        uint32_t first_block, blocks;
    } entries[MAX_BATCH];

    // False for a block that its item does not need.
    __device__ bool is_needed() const
    {
        return blockIdx.x < entries[blockIdx.y].blocks;
    }

    __device__ const Item &item() const
    {
        return entries[blockIdx.y].item;
    }

    __device__ uint32_t block() const
    {
        return entries[blockIdx.y].first_block + blockIdx.x;
    }
};

template <class Item>
struct ItemLaunch {
    void (*kernel)(Gathered<Item>);
    unsigned threads;
    struct part blocks; // it is left out if there are none
    Item item;
};

// One launch for each kernel and size of block among up to MAX_BATCH items.
template <class Item>
int launch_gathered(ItemLaunch<Item> *launches, size_t count, cudaStream_t stream, const char *what,
                    error *err)
{
    for (ItemLaunch<Item> *first = launches; first < launches + count; first++) {
        Gathered<Item> gathered;
        dim3 grid(0, 0);
        for (ItemLaunch<Item> *other = first; other < launches + count; other++) {
            if (other->blocks.count == 0 || other->kernel != first->kernel ||
                other->threads != first->threads)
                continue;
            gathered.entries[grid.y++] = {other->item, uint32_t(other->blocks.first),
                                          uint32_t(other->blocks.count)};
            grid.x = larger(grid.x, other->blocks.count);
            other->blocks.count = 0;
        }
        void *arguments[] = {&gathered};
        if (grid.y > 0 && cuda_check(cudaLaunchKernel((const void *)first->kernel, grid, first->threads,
                                                      arguments, 0, stream),
                                     what, err))
            return err->code;
    }
    return 0;
}
