/* Powers of ten to 128 bits, for converting between decimal and binary floats. */
#pragma once

#include <stdbool.h>

__extension__ typedef unsigned __int128 uint128;

enum { LOWEST_POWER = -330, HIGHEST_POWER = 330 };

/* The leading 128 bits of 10^power, rounded down. */
uint128 power_of_ten(int power);

static inline bool power_of_ten_is_exact(int power)
{
    return power >= 0 && power <= 55;
}

/* floor(log2(10^power)) */
static inline int power_of_ten_exponent(int power)
{
    return power * 1741647 >> 19;
}
