// Elements that move between memory and registers in the widest accesses.
#pragma once

#include "kernels/expr/portable.h"

template <int BYTES>
struct WordOf;
// clang-format off
template <> struct WordOf<1> { using Type = uint8_t; };
template <> struct WordOf<2> { using Type = uint16_t; };
template <> struct WordOf<4> { using Type = uint32_t; };
template <> struct WordOf<8> { using Type = uint64_t; };
template <> struct WordOf<16> { using Type = uint4; };
// clang-format on

// N elements, from an index that is a multiple of N.
template <class T, int N>
struct Pack {
    static constexpr int BYTES = N * sizeof(T), WORD_BYTES = BYTES % 16 ? BYTES & -BYTES : 16;
    static constexpr int WORDS = BYTES / WORD_BYTES;
    using Word = typename WordOf<WORD_BYTES>::Type;
    Word words[WORDS];

    PORTABLE static Pack of(const T (&elements)[N])
    {
        Pack pack;
        memcpy(pack.words, elements, BYTES);
        return pack;
    }

    PORTABLE static Pack load(const void *array, uint64_t first)
    {
        Pack pack;
#pragma unroll
        for (int w = 0; w < WORDS; w++)
            pack.words[w] = __ldg(reinterpret_cast<const Word *>(static_cast<const T *>(array) + first) + w);
        return pack;
    }

    PORTABLE void store(void *array, uint64_t first) const
    {
#pragma unroll
        for (int w = 0; w < WORDS; w++)
            reinterpret_cast<Word *>(static_cast<T *>(array) + first)[w] = words[w];
    }

    PORTABLE T operator[](int k) const
    {
        T elements[N];
        memcpy(elements, words, BYTES);
        return elements[k];
    }
};

// The T in the low bytes of `bits`.
template <class T>
PORTABLE T from_bits(uint64_t bits)
{
    return Pack<T, 1>{{static_cast<typename Pack<T, 1>::Word>(bits)}}[0];
}

// N elements from any index. It reads the aligned vectors that hold them, and shifts those in registers.
template <class T, int N>
struct Window {
    static constexpr int BYTES = N * sizeof(T), VECTORS = (BYTES + 31 - sizeof(T)) / 16;
    uint32_t words[4 * VECTORS];
    uint32_t skew; // in bytes

    PORTABLE void load(const T *start)
    {
        skew = uint32_t(reinterpret_cast<uint64_t>(start)) % 16;
        auto *vectors = reinterpret_cast<const uint4 *>(reinterpret_cast<const char *>(start) - skew);
#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            uint4 vector = {};
            if (16 * v < BYTES || 16 * v < skew + BYTES)
                vector = __ldg(vectors + v);
            memcpy(words + 4 * v, &vector, sizeof vector);
        }
    }

    PORTABLE uint32_t raw_word(int w) const
    {
        return w < 4 * VECTORS ? words[w] : 0;
    }

    // words[w + skew / 4], without an index that would put them in memory.
    PORTABLE uint32_t skewed_word(int w) const
    {
        uint32_t even = skew & 8 ? raw_word(w + 2) : raw_word(w),
                 odd = skew & 8 ? raw_word(w + 3) : raw_word(w + 1);
        return sizeof(T) < 8 && skew & 4 ? odd : even;
    }

    // The elements' own wth word.
    PORTABLE uint32_t word(int w) const
    {
        return sizeof(T) < 4 ? __funnelshift_r(skewed_word(w), skewed_word(w + 1), 8 * skew) : skewed_word(w);
    }

    PORTABLE T operator[](int k) const
    {
        int at = k * sizeof(T);
        if constexpr (sizeof(T) == 8)
            return from_bits<T>(word(at / 4) | uint64_t(word(at / 4 + 1)) << 32);
        else
            return from_bits<T>(word(at / 4) >> 8 * (at % 4));
    }
};
