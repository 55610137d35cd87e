// How the tiles of a one-pass scan hand on their totals: the decoupled look-back of Merrill and Garland.
#pragma once

#include "kernels/scan/scan.h"

#include <cstring>

enum LinkState : uint32_t {
    LINK_EMPTY,
    LINK_PARTIAL,  // the total of this tile alone
    LINK_COMPLETE, // the total of the line, up to this tile's end
};

template <class Total>
struct Link {
    LinkState state;
    Total total;
};

// In zeroed scratch. A link is two words, each with the state and half of the total. No state is written
// twice, so halves that agree on it belong together, and no fence is needed.
struct Chain {
    unsigned *tickets; // NULL if no tile waits for another
    ulonglong2 *links;
    unsigned first_block; // of the slice
    static_assert(sizeof(ulonglong2) == SCAN_LINK_BYTES);

    // Tiles go to blocks in the order that those start, so a block only waits for ones that are running.
    __device__ unsigned take_tile() const
    {
        __shared__ unsigned tile;
        if (!tickets)
            return first_block + blockIdx.x;
        if (threadIdx.x == 0)
            tile = atomicAdd(tickets, 1);
        __syncthreads();
        return tile;
    }

    template <class Total>
    __device__ void publish(uint64_t link, LinkState state, Total total) const
    {
        uint64_t bits = 0;
        memcpy(&bits, &total, sizeof total);
        uint64_t low = bits << 32 | state, high = bits >> 32 << 32 | state;
        asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(links + link), "l"(low), "l"(high));
    }

    template <class Total>
    __device__ Link<Total> peek(uint64_t link) const
    {
        uint64_t low, high;
        asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                     : "=l"(low), "=l"(high)
                     : "l"(links + link));
        uint64_t bits = high >> 32 << 32 | low >> 32;
        Link<Total> seen = {uint32_t(low) == uint32_t(high) ? LinkState(low) : LINK_EMPTY, {}};
        memcpy(&seen.total, &bits, sizeof seen.total);
        return seen;
    }
};

// Where lines start within a tile of consecutive rows. Offsets count rows from the tile's first.
struct LineStarts {
    static constexpr unsigned FAR = 1u << 30;
    unsigned first, period;

    __device__ LineStarts(uint64_t tile_row, uint64_t length)
    {
        uint64_t into_line = tile_row < length ? tile_row : tile_row % length;
        first = min(into_line ? length - into_line : 0, uint64_t(FAR));
        period = min(length, uint64_t(FAR));
    }

    // The rows before this one in its line; FAR if the line began before the tile.
    __device__ unsigned behind(unsigned offset) const
    {
        if (offset < first)
            return FAR;
        return offset - first < period ? offset - first : (offset - first) % period;
    }

    // The rows from this one to the next that starts a line, which may be itself.
    __device__ unsigned ahead(unsigned offset) const
    {
        if (offset <= first)
            return first - offset;
        return period - 1 - behind(offset - 1);
    }
};
