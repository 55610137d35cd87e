#include "client/gpuctl/formats/text/powers.h"

#include <pthread.h>
#include <stdint.h>

/* Powers of five have the same leading bits as those of ten. 5^330 takes 767 bits, and 128 more are kept. */
enum { LIMBS = 16 };

static uint128 table[HIGHEST_POWER - LOWEST_POWER + 1];

/* The number has at least three limbs, the lowest first. */
static uint128 leading_bits(const uint64_t limbs[LIMBS])
{
    int top = LIMBS - 1;
    while (limbs[top] == 0)
        top--;
    int shift = __builtin_clzll(limbs[top]);
    uint128 bits = (uint128)limbs[top] << 64 | limbs[top - 1];
    return shift ? bits << shift | limbs[top - 2] >> (64 - shift) : bits;
}

static void fill_table(void)
{
    uint64_t rising[LIMBS] = {[2] = 1}, falling[LIMBS] = {[LIMBS - 1] = 1};
    for (int power = 0; power <= HIGHEST_POWER; power++) {
        table[power - LOWEST_POWER] = leading_bits(rising);
        table[-power - LOWEST_POWER] = leading_bits(falling);
        uint128 carry = 0, remainder = 0;
        for (int low = 0, high = LIMBS - 1; low < LIMBS; low++, high--) {
            carry += (uint128)rising[low] * 5;
            rising[low] = (uint64_t)carry;
            carry >>= 64;
            remainder = remainder << 64 | falling[high];
            falling[high] = (uint64_t)(remainder / 5);
            remainder %= 5;
        }
    }
}

uint128 power_of_ten(int power)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
    return table[power - LOWEST_POWER];
}
