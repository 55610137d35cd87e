/* Arrays as text, with floats in the fewest digits that read back exactly (Giulietti's Schubfach method). */
#include "client/gpuctl/formats/samples.h"
#include "client/gpuctl/formats/text/powers.h"

#include <math.h>

/* digits * 10^exponent */
struct digits {
    uint64_t digits;
    int exponent;
};

/* The top 64 of the product's 192 bits, made odd if it is inexact. */
static uint64_t scale_to_odd(uint128 power, uint64_t factor)
{
    uint128 upper = (power >> 64) * factor + ((uint128)(uint64_t)power * factor >> 64);
    return (uint64_t)(upper >> 64) | ((uint64_t)upper > 1);
}

/* Takes the fields of a finite float above 0, and the binary exponent of its format's smallest one. */
static struct digits shortest(uint64_t fraction, int biased_exponent, int fraction_bits, int least_exponent)
{
    uint64_t significand = biased_exponent ? fraction | UINT64_C(1) << fraction_bits : fraction;
    int exponent = least_exponent + (biased_exponent ? biased_exponent - 1 : 0);
    bool closer_below = fraction == 0 && biased_exponent > 1, odd = significand % 2;

    /* Scale so that the interval which rounds to this float is 1 to 10 wide, and count in quarters. */
    int scale = (exponent * 1262611 - (closer_below ? 524031 : 0)) >> 22;
    int shift = exponent + power_of_ten_exponent(-scale) + 1;
    uint128 power = power_of_ten(-scale) + !power_of_ten_is_exact(-scale);
    uint64_t low = scale_to_odd(power, (4 * significand - 2 + closer_below) << shift) + odd;
    uint64_t middle = scale_to_odd(power, 4 * significand << shift);
    uint64_t high = scale_to_odd(power, (4 * significand + 2) << shift) - odd;

    uint64_t units = middle / 4, tens = units / 10;
    bool down = low <= 40 * tens, up = 40 * tens + 40 <= high;
    if (tens > 0 && down != up)
        return (struct digits){tens + up, scale + 1};
    down = low <= 4 * units;
    up = 4 * units + 4 <= high;
    if (down == up)
        up = middle > 4 * units + 2 || (middle == 4 * units + 2 && units % 2);
    return (struct digits){units + up, scale};
}

static char *put(char *out, const char *text, size_t size)
{
    return mempcpy(out, text, size);
}

static char *put_unsigned(char *out, uint64_t value)
{
    char digits[20], *end = digits + sizeof digits, *first = end;
    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    return put(out, first, end - first);
}

static char *put_signed(char *out, int64_t value)
{
    if (value < 0)
        *out++ = '-';
    return put_unsigned(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

static char *put_digits(char *out, struct digits number)
{
    static const char zeros[] = "0000000000000000";
    for (; number.digits % 10 == 0; number.digits /= 10)
        number.exponent++;
    char digits[20];
    int count = (int)(put_unsigned(digits, number.digits) - digits), point = count + number.exponent;
    if (point > 16 || point < -3) {
        *out++ = digits[0];
        if (count > 1)
            out = put(put(out, ".", 1), digits + 1, count - 1);
        return put_signed(put(out, "e", 1), point - 1);
    }
    if (point <= 0)
        return put(put(put(out, "0.", 2), zeros, -point), digits, count);
    if (point >= count)
        return put(put(out, digits, count), zeros, point - count);
    return put(put(put(out, digits, point), ".", 1), digits + point, count - point);
}

static char *put_float(char *out, enum dtype dtype, const void *sample)
{
    double value = sample_value(sample, 0, dtype);
    if (isnan(value))
        return put(out, "nan", 3);
    if (signbit(value))
        *out++ = '-';
    if (isinf(value) || value == 0)
        return value == 0 ? put(out, "0", 1) : put(out, "inf", 3);
    uint64_t bits = 0;
    memcpy(&bits, sample, dtype_size(dtype));
    int fraction_bits = dtype == DTYPE_F64 ? 52 : dtype == DTYPE_F32 ? 23 : dtype == DTYPE_F16 ? 10 : 7;
    int bias = (1 << (8 * dtype_size(dtype) - 2 - fraction_bits)) - 1;
    return put_digits(out, shortest(bits & ((UINT64_C(1) << fraction_bits) - 1),
                                    (int)(bits >> fraction_bits) & (2 * bias + 1), fraction_bits,
                                    1 - bias - fraction_bits));
}

size_t format_number(char out[NUMBER_TEXT_SIZE], enum dtype dtype, const void *sample)
{
    char *end;
    if (dtype_is_float(dtype)) {
        end = put_float(out, dtype, sample);
    } else if (dtype_size(dtype) < 8) {
        end = put_signed(out, (int64_t)sample_value(sample, 0, dtype));
    } else {
        uint64_t bits;
        memcpy(&bits, sample, sizeof bits);
        end = dtype == DTYPE_I64 ? put_signed(out, (int64_t)bits) : put_unsigned(out, bits);
    }
    *end = '\0';
    return end - out;
}

int write_text(struct writing *writing)
{
    enum { FLUSH_BYTES = 64 << 10 };
    const struct array_type *type = writing->type;
    enum file_format format = writing->options->format;
    char separator = format == FORMAT_CSV ? ',' : format == FORMAT_TSV ? '\t' : ' ';
    struct text prefix = text_of(writing->options->row_prefix ? writing->options->row_prefix : "");
    size_t count = array_count(type), columns = type->rank >= 2 ? type->shape[type->rank - 1] : 1;
    char shape[SHAPE_TEXT_SIZE];
    if (type->rank > 2)
        note(writing->notes, "the shape %s written as rows of %zu", shape_format(shape, type), columns);

    char *buffer = malloc(FLUSH_BYTES + prefix.size + NUMBER_TEXT_SIZE), *at = buffer;
    int code = buffer ? 0 : out_of_memory(writing->err);
    for (size_t i = 0, column = 0; i < count && code == 0; i++) {
        if (column == 0)
            at = put(at, prefix.data, prefix.size);
        at += format_number(at, type->dtype, (const char *)writing->samples + i * dtype_size(type->dtype));
        column = column + 1 == columns ? 0 : column + 1;
        *at++ = column == 0 ? '\n' : separator;
        if (at - buffer >= FLUSH_BYTES || i + 1 == count) {
            code = write_bytes(writing, buffer, at - buffer);
            at = buffer;
        }
    }
    free(buffer);
    return code;
}
