// One side of an ansv step, as its kernels see it.
//
// They search the flat array, padded to whole tiles, and a match outside the element's line counts as none.
// So the padding may hold anything. A position is an index, counted from the padded end if mirrored.
#pragma once

#include "kernels/ansv/ansv.h"
#include "kernels/runtime/vector.cuh"

#include <type_traits>

// Element is unsigned or a float. A float is its own key: NaN then matches nothing, and min passes over it.
template <class Element>
using KeyOf = std::conditional_t<sizeof(Element) < 4, uint32_t, Element>;

template <bool OR_EQUAL, class Key>
__device__ bool matches(Key candidate, Key key)
{
    return OR_EQUAL ? candidate <= key : candidate < key;
}

// The sum over this lane and those before it.
__device__ inline unsigned warp_running_sum(unsigned sum)
{
#pragma unroll
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        unsigned earlier = __shfl_up_sync(ALL_LANES, sum, distance);
        sum += distance <= threadIdx.x % WARP ? earlier : 0;
    }
    return sum;
}

// An index or a distance, as a linear function of the elements before one in its line (its room) and of the
// distance to its match, which is room + 1 for none.
struct Answer {
    int per_room, per_distance;
    uint64_t constant;
    uint64_t none; // becomes -1

    template <class Count>
    __device__ auto of(Count room, Count distance) const
    {
        Count value = room * per_room + distance * per_distance + Count(constant);
        return std::make_signed_t<Count>(value == Count(none) ? ~Count() : value);
    }
};

template <class Element>
struct Search {
    using Key = KeyOf<Element>;
    static constexpr unsigned TILE = ANSV_TILE(sizeof(Element)), CHUNKS = TILE / ANSV_CHUNK;

    const Element *x;
    uint64_t count, length;
    uint64_t first_room; // of position 0
    unsigned tiles;
    bool mirrored;
    Element flip; // an integer's xor, or a float's factor

    void *result;
    bool values, narrow;
    Answer answer;

    // Written by solve_tiles, if there are several.
    Element *tree;
    Element *tail_minima; // for each chunk, the least key from it to its tile's end
    uint16_t *leftovers;  // for each chunk, a bit an element

    __device__ Key key_of(Element element) const
    {
        if constexpr (std::is_floating_point_v<Element>)
            return element * flip;
        else
            return element ^ flip;
    }

    // The lowest index of `span` positions.
    __device__ uint64_t index_of(uint64_t position, unsigned span = 1) const
    {
        return mirrored ? uint64_t(tiles) * TILE - span - position : position;
    }

    __device__ uint64_t room_of(uint64_t position) const
    {
        uint64_t room = first_room + position;
        if (room >= length)
            room -= length;
        return room < length ? room : room % length;
    }

    // `distance` is 0 for none.
    __device__ void write_value(uint64_t index, uint64_t distance) const
    {
        static_cast<Element *>(result)[index] = x[mirrored ? index + distance : index - distance];
    }

    template <class Count>
    __device__ void write_answer(uint64_t index, Count room, Count distance) const
    {
        if (narrow)
            static_cast<int32_t *>(result)[index] = answer.of(room, distance);
        else
            static_cast<int64_t *>(result)[index] = answer.of(room, distance);
    }

    // In the order of memory, mirrored or not.
    __device__ void load_chunk(uint64_t position, Key (&keys)[ANSV_CHUNK]) const
    {
        using Part = Vector<Element>;
        uint64_t index = index_of(position, ANSV_CHUNK);
        const Part *parts = reinterpret_cast<const Part *>(x + (index < count ? index : 0));
#pragma unroll
        for (int i = 0; i < ANSV_CHUNK / Part::SIZE; i++) {
            Part part = parts[i];
#pragma unroll
            for (int j = 0; j < Part::SIZE; j++)
                keys[i * Part::SIZE + j] = key_of(part.at[j]);
        }
    }
};
