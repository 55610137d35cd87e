/* Numbers as people write them, read with correct rounding. */
#pragma once

#include "protocol/text.h"

#include <stdint.h>

enum mark_use {
    MARK_UNUSED,    /* no point or comma */
    MARK_AMBIGUOUS, /* such as 1,234 or 1.234, which the other decimal mark reads differently */
    MARK_CERTAIN,
};

struct decimal {
    double value;
    bool is_integer; /* written as one, and its magnitude fits 64 bits */
    bool negative;
    uint64_t magnitude;
    enum mark_use mark_use;
};

/* Reads all of `text`: a sign, digits in optional groups of thousands, a fraction after `mark` ('.' or ','),
 * an exponent; or inf or nan. */
bool decimal_parse(struct text text, char mark, struct decimal *number);

/* decimal_to_double's way for what is not exact in a double. */
double decimal_to_double_wide(uint64_t digits, int exponent);

/* The double nearest to digits * 10^exponent. */
static inline double decimal_to_double(uint64_t digits, int exponent)
{
    static const double exact[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                   1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    /* One operation on exact operands rounds once. */
    if (digits >> 53 || exponent < -22 || exponent > 22)
        return decimal_to_double_wide(digits, exponent);
    return exponent < 0 ? (double)(int64_t)digits / exact[-exponent]
                        : (double)(int64_t)digits * exact[exponent];
}

static inline bool is_digit(char c)
{
    return (unsigned)(c - '0') < 10;
}

/* The value of eight digits, each 0 to 9, with the first in the lowest byte. */
static inline uint64_t eight_digits(uint64_t digits)
{
    uint64_t pairs = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
    uint64_t fours = (pairs * 100 + (pairs >> 16)) & 0x0000ffff0000ffff;
    return (uint32_t)(fours * 10000 + (fours >> 32));
}

/* Appends digits to `*value`, which wraps after 19 of them. A word at a time, so that how many there are is
 * no branch to mispredict. */
static inline const char *scan_digits(const char *at, const char *end, uint64_t *value)
{
    static const uint32_t scales[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    const uint64_t ones = UINT64_MAX / 255;
    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= ones * '0';
        uint64_t others = (word | (word + ones * (0x80 - 10))) & ones * 0x80;
        if (others) {
            int count = __builtin_ctzll(others) / 8;
            *value = *value * scales[count] + eight_digits(word << 8 << (56 - 8 * count));
            return at + count;
        }
        *value = *value * scales[8] + eight_digits(word);
    }
    for (; at < end && is_digit(*at); at++)
        *value = *value * 10 + (*at - '0');
    return at;
}

/* Reads the commonest numbers fast: no groups, and 19 digits at most. Returns where the number ends, or NULL
 * to leave it to decimal_parse. */
static inline const char *decimal_scan(const char *at, const char *end, char mark, struct decimal *number)
{
    number->negative = at < end && *at == '-';
    const char *first = at + number->negative;
    uint64_t digits = 0;
    at = scan_digits(first, end, &digits);
    ptrdiff_t whole = at - first, fraction = 0;
    int exponent = 0;
    if (whole == 0)
        return NULL;
    number->is_integer = true;
    number->mark_use = MARK_UNUSED;
    if (at < end && *at == mark) {
        const char *point = ++at;
        at = scan_digits(at, end, &digits);
        fraction = at - point;
        number->is_integer = false;
        number->mark_use = fraction == 3 && whole <= 3 && *first != '0' ? MARK_AMBIGUOUS : MARK_CERTAIN;
    }
    if (whole - (*first == '0') + fraction > 19)
        return NULL;
    if (end - at > 2 && (*at | 0x20) == 'e') {
        const char *start = at + 1 + (at[1] == '-' || at[1] == '+');
        uint64_t power = 0;
        const char *stop = scan_digits(start, end, &power);
        if (stop == start || stop - start > 4)
            return NULL;
        exponent = at[1] == '-' ? -(int)power : (int)power;
        number->is_integer = false;
        number->mark_use = number->mark_use ? MARK_CERTAIN : MARK_UNUSED;
        at = stop;
    }
    double magnitude =
        number->is_integer ? (double)digits : decimal_to_double(digits, exponent - (int)fraction);
    number->value = number->negative ? -magnitude : magnitude;
    number->magnitude = digits;
    return at;
}
