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

/* The double nearest to digits * 10^exponent. */
double decimal_to_double(uint64_t digits, int exponent);

static inline bool is_digit(char c)
{
    return (unsigned)(c - '0') < 10;
}

/* Appends digits to `*value`, which wraps after 19 of them. */
static inline const char *scan_digits(const char *at, const char *end, uint64_t *value)
{
    uint64_t sum = *value;
    for (; at < end && is_digit(*at); at++)
        sum = sum * 10 + (*at - '0');
    *value = sum;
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
