#include "client/gpuctl/formats/text/decimal.h"

#include "client/gpuctl/formats/text/powers.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* Multiplies by a 128-bit power of ten, after Eisel and Lemire. False if the result is not a normal double,
 * or is so near a tie that the power's missing bits could matter. */
static bool multiply_wide(uint64_t digits, int exponent, double *value)
{
    if (exponent < LOWEST_POWER || exponent > HIGHEST_POWER)
        return false;
    int zeros = __builtin_clzll(digits);
    uint64_t factor = digits << zeros;
    uint128 power = power_of_ten(exponent);
    uint128 product =
        (power >> 64) * factor + ((uint128)(uint64_t)power * factor >> 64); /* under 2 too low */

    /* Keep 53 bits, rounded by the rest. */
    uint64_t upper = (uint64_t)(product >> 64), lower = (uint64_t)product;
    int dropped = 10 + (int)(upper >> 63);
    uint64_t half = UINT64_C(1) << (dropped - 1), rest = upper & (2 * half - 1);
    int biased = power_of_ten_exponent(exponent) - zeros + dropped + 1076;
    if ((rest == half && lower == 0) || (rest == half - 1 && lower >= UINT64_MAX - 1) || biased < 1 ||
        biased > 2046)
        return false;
    /* The leading 1, and a carry from rounding, add into the exponent. */
    uint64_t bits = ((uint64_t)(biased - 1) << 52) + (upper >> dropped) + (rest >= half);
    memcpy(value, &bits, sizeof bits);
    return true;
}

double decimal_to_double_wide(uint64_t digits, int exponent)
{
    double value = 0;
    if (digits == 0 || multiply_wide(digits, exponent, &value))
        return value;
    char text[48];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", digits, exponent);
    return strtod(text, NULL);
}

/* No double needs more digits than this to be rounded; those after them count only as "some". */
enum { MOST_DIGITS = 780 };

struct scanner {
    const char *at, *end;
    char digits[MOST_DIGITS + 32]; /* without leading zeros */
    size_t count;
    int64_t exponent;
};

static bool take(struct scanner *s, const char *word)
{
    size_t size = strlen(word);
    if ((size_t)(s->end - s->at) < size || strncasecmp(s->at, word, size) != 0)
        return false;
    s->at += size;
    return true;
}

static bool take_minus(struct scanner *s)
{
    return !take(s, "+") && (take(s, "-") || take(s, "\u2212"));
}

static size_t take_digits(struct scanner *s)
{
    const char *start = s->at;
    for (; s->at < s->end && is_digit(*s->at); s->at++) {
        if (s->count == MOST_DIGITS) {
            s->exponent++;
            if (*s->at != '0')
                s->digits[MOST_DIGITS - 1] = '1';
        } else if (s->count > 0 || *s->at != '0') {
            s->digits[s->count++] = *s->at;
        }
    }
    return s->at - start;
}

/* Takes what follows the first 1 to 3 digits in 1,234,567 or India's 12,34,567. Returns the groups, or -1. */
static int take_groups(struct scanner *s, const char *separator, size_t leading)
{
    int groups = 0;
    size_t size = 3;
    for (bool may_be_pair = leading <= 2 && *separator == ','; take(s, separator); groups++) {
        size = take_digits(s);
        if (size != 3 && !(size == 2 && may_be_pair))
            return -1;
        may_be_pair &= size == 2;
    }
    return size == 3 ? groups : -1;
}

static bool take_exponent(struct scanner *s)
{
    bool negative = take_minus(s);
    const char *start = s->at;
    int64_t power = 0;
    for (; s->at < s->end && is_digit(*s->at); s->at++)
        if (power < INT64_MAX / 100)
            power = power * 10 + (*s->at - '0');
    s->exponent += negative ? -power : power;
    return s->at > start;
}

static void convert(struct scanner *s, struct decimal *number)
{
    bool fits = s->count < 20 || (s->count == 20 && memcmp(s->digits, "18446744073709551615", 20) <= 0);
    number->magnitude = 0;
    scan_digits(s->digits, s->digits + s->count, &number->magnitude);
    number->is_integer &= fits;
    if (s->count == 0 || (fits && llabs(s->exponent) < 1000)) {
        number->value = decimal_to_double(number->magnitude, s->count ? (int)s->exponent : 0);
    } else {
        snprintf(s->digits + s->count, sizeof s->digits - s->count, "e%" PRId64, s->exponent);
        number->value = strtod(s->digits, NULL); /* with no decimal mark, the locale has no say */
    }
}

static bool take_finite(struct scanner *s, char mark, struct decimal *number)
{
    /* The other mark; spaces that are plain, no-break (also in Latin-1), narrow and thin; apostrophes. */
    const char *const separators[] = {
        mark == '.' ? "," : ".", " ", "\u00a0", "\xa0", "\u202f", "\u2009", "'", "\u2019"};
    size_t whole = take_digits(s), fraction = 0;
    bool may_group = whole >= 1 && whole <= 3 && s->count == whole;
    int groups = 0;
    for (size_t i = 0; may_group && groups == 0 && i < sizeof separators / sizeof *separators; i++) {
        groups = take_groups(s, separators[i], whole);
        if (groups > 0 && i == 0)
            number->mark_use = groups == 1 ? MARK_AMBIGUOUS : MARK_CERTAIN;
    }
    number->is_integer = !take(s, mark == '.' ? "." : ",");
    if (!number->is_integer) {
        fraction = take_digits(s);
        s->exponent -= (int64_t)fraction;
        number->mark_use = may_group && groups == 0 && fraction == 3 ? MARK_AMBIGUOUS : MARK_CERTAIN;
    }
    if (groups < 0 || whole + fraction == 0)
        return false;
    if (take(s, "e") || (fraction > 0 && take(s, "d"))) { /* Fortran writes 1.5D+03 */
        if (groups > 0 || !take_exponent(s))
            return false;
        number->is_integer = false;
        number->mark_use = number->mark_use ? MARK_CERTAIN : MARK_UNUSED;
    }
    if (s->at == s->end)
        convert(s, number);
    return true;
}

bool decimal_parse(struct text text, char mark, struct decimal *number)
{
    if (text.size == 0)
        return false;
    if (decimal_scan(text.data, text.data + text.size, mark, number) == text.data + text.size)
        return true;
    struct scanner s;
    s.at = text.data;
    s.end = text.data + text.size;
    s.count = 0;
    s.exponent = 0;
    *number = (struct decimal){.negative = take_minus(&s)};
    if (take(&s, "infinity") || take(&s, "inf") || take(&s, "\u221e"))
        number->value = INFINITY;
    else if (take(&s, "nan"))
        number->value = NAN;
    else if (!take_finite(&s, mark, number))
        return false;
    if (number->negative)
        number->value = -number->value;
    return s.at == s.end;
}
