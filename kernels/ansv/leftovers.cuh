// The second pass: a tree over the tiles' minima, and the search of earlier tiles for each tile's leftovers.
#pragma once

#include "kernels/ansv/search.cuh"

constexpr unsigned TREE_THREADS = 1024;
constexpr unsigned LEFTOVER_WARPS = 2;
constexpr int LEFTOVER_PREFETCH = 1;

// Each block builds the levels over TREE_THREADS nodes of `span` tiles.
template <class Element>
__global__ __launch_bounds__(TREE_THREADS) void build_tree(Element *tree, unsigned tiles, unsigned span)
{
    __shared__ KeyOf<Element> minima[TREE_THREADS];
    uint64_t end = (uint64_t(blockIdx.x) * TREE_THREADS + threadIdx.x + 1) * span;
    KeyOf<Element> least = end <= tiles ? tree[ANSV_NODE(end, span)] : 0;
    minima[threadIdx.x] = least;
    for (unsigned half = 1; half < TREE_THREADS; half *= 2) {
        __syncthreads();
        if (((threadIdx.x + 1) & (2 * half - 1)) == 0 && end <= tiles) {
            minima[threadIdx.x] = least = min(least, minima[threadIdx.x - half]);
            tree[ANSV_NODE(end, 2 * half * span)] = least;
        }
    }
}

// A tile's leftovers in order, for one warp, in shared memory.
template <unsigned TILE>
struct LeftoverList {
    static constexpr unsigned WORDS = TILE / 32, LANE_WORDS = WORDS / WARP;
    uint32_t words[WORDS];
    uint16_t ranks[WORDS]; // of each word's first leftover

    // Returns how many there are.
    __device__ unsigned load(const uint16_t *bits)
    {
        unsigned lane = threadIdx.x % WARP, own = 0;
        auto loaded = reinterpret_cast<const Vector<uint32_t, LANE_WORDS> *>(bits)[lane];
        for (unsigned i = 0; i < LANE_WORDS; i++)
            own += __popc(loaded.at[i]);
        unsigned rank = warp_running_sum(own) - own;
        for (unsigned i = 0; i < LANE_WORDS; i++) {
            words[lane * LANE_WORDS + i] = loaded.at[i];
            ranks[lane * LANE_WORDS + i] = rank;
            rank += __popc(loaded.at[i]);
        }
        __syncwarp();
        return __shfl_sync(ALL_LANES, rank, WARP - 1);
    }

    __device__ unsigned offset_of(unsigned rank) const
    {
        unsigned word = 0, bit = 0;
#pragma unroll
        for (unsigned step = WORDS / 2; step > 0; step /= 2)
            if (ranks[word + step] <= rank)
                word += step;
        rank -= ranks[word];
#pragma unroll
        for (unsigned step = 16; step > 0; step /= 2)
            if (unsigned(__popc(words[word] << (32 - bit - step))) <= rank)
                bit += step;
        return word * 32 + bit;
    }
};

// One past the last tile before `end` that holds a match, or 0.
template <bool OR_EQUAL, class Element, class Key>
__device__ unsigned find_tile(const Element *tree, unsigned end, Key key)
{
    auto holds_match = [&](unsigned span) { return matches<OR_EQUAL, Key>(tree[ANSV_NODE(end, span)], key); };
    if (holds_match(1))
        return end;
    for (end--; end > 0 && !holds_match(end & -end);)
        end &= end - 1;
    for (unsigned span = (end & -end) / 2; span > 0; span /= 2)
        if (!holds_match(span))
            end -= span;
    return end;
}

// The position of the last match in a tile that holds one.
template <bool OR_EQUAL, class Element, class Key>
__device__ uint64_t find_last(const Search<Element> &search, unsigned tile, Key key)
{
    const Element *minima = search.tail_minima + uint64_t(tile) * search.CHUNKS;
    unsigned chunk = 0;
#pragma unroll
    for (unsigned step = search.CHUNKS / 2; step > 0; step /= 2)
        if (matches<OR_EQUAL, Key>(minima[chunk + step], key))
            chunk += step;

    uint64_t position = uint64_t(tile) * search.TILE + chunk * ANSV_CHUNK;
    Key keys[ANSV_CHUNK];
    search.load_chunk(position, keys);
    unsigned found = 0;
#pragma unroll
    for (int i = 0; i < ANSV_CHUNK; i++)
        if (matches<OR_EQUAL>(keys[i], key))
            found |= 1 << i;
    return position + (search.mirrored ? ANSV_CHUNK - __ffs(found) : 31 - __clz(found));
}

// gridDim.y warps share a tile, a lane to a leftover. Each round starts in the tile where the last one ended,
// so the tree is walked once for each pair of tiles that a match joins, and such pairs never cross.
template <class Element, bool OR_EQUAL>
__global__ __launch_bounds__(LEFTOVER_WARPS *WARP) void solve_leftovers(const Search<Element> search)
{
    constexpr unsigned TILE = Search<Element>::TILE;
    __shared__ LeftoverList<TILE> lists[LEFTOVER_WARPS];
    LeftoverList<TILE> &list = lists[threadIdx.x / WARP];
    unsigned tile = 1 + blockIdx.x * LEFTOVER_WARPS + threadIdx.x / WARP;
    if (tile >= search.tiles)
        return;
    uint64_t start = uint64_t(tile) * TILE, tile_room = search.room_of(start);
    if (tile_room == 0)
        return;
    unsigned count = list.load(search.leftovers + start / ANSV_CHUNK);
    unsigned in_line = min(search.length - tile_room, uint64_t(TILE)); // later offsets are in other lines

    unsigned end = tile;
    for (unsigned rank = blockIdx.y * WARP + threadIdx.x % WARP;; rank += gridDim.y * WARP) {
        unsigned offset = rank >= count ? TILE : count == TILE ? rank : list.offset_of(rank);
        bool found = false;
        if (offset < in_line) {
            uint64_t index = search.index_of(start + offset), room = tile_room + offset;
            auto key = search.key_of(search.x[index]);
            if (LEFTOVER_PREFETCH && count > 1024 && offset + 128 < in_line)
                prefetch_to_l2(search.x + search.index_of(start + offset + 128));
            end = find_tile<OR_EQUAL>(search.tree, end, key);
            uint64_t distance = end ? start + offset - find_last<OR_EQUAL>(search, end - 1, key) : room + 1;
            found = distance <= room;
            if (LEFTOVER_PREFETCH && count > 1024 && distance + 128 <= room)
                prefetch_to_l2(search.x + search.index_of(start + offset - distance - 128));
            if (found && search.values)
                search.write_value(index, distance);
            else if (found)
                search.write_answer(index, room, distance);
        }
        if (!__all_sync(ALL_LANES, found))
            return;
        end = __shfl_sync(ALL_LANES, end, WARP - 1);
    }
}
