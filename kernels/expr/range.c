#include "kernels/expr/range.h"

#include "kernels/expr/scalar.h"

static const struct range any_i64 = {INT64_MIN, INT64_MAX};

static wide_int least(wide_int a, wide_int b)
{
    return a < b ? a : b;
}

static wide_int greatest(wide_int a, wide_int b)
{
    return a > b ? a : b;
}

struct range range_of_dtype(enum dtype dtype)
{
    wide_int count = (wide_int)1 << (8 * dtype_size(dtype)), low = dtype_is_signed(dtype) ? -count / 2 : 0;
    return (struct range){low, low + count - 1};
}

bool range_fits(struct range range, enum dtype dtype)
{
    struct range limits = range_of_dtype(dtype);
    return range.low >= limits.low && range.high <= limits.high;
}

static wide_int corner(enum opcode opcode, wide_int a, wide_int b)
{
    switch (opcode) {
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_MIN:
        return least(a, b);
    case OP_MAX:
        return greatest(a, b);
    case OP_SHIFT_LEFT:
        return a * ((wide_int)1 << b);
    case OP_SHIFT_RIGHT:
        return a >> b;
    default:
        return floor_divide_i64((int64_t)a, (int64_t)b);
    }
}

/* For an operation that is monotonic in each input. */
static struct range between_corners(enum opcode opcode, struct range a, struct range b)
{
    wide_int p = corner(opcode, a.low, b.low), q = corner(opcode, a.low, b.high);
    wide_int r = corner(opcode, a.high, b.low), s = corner(opcode, a.high, b.high);
    return (struct range){least(least(p, q), least(r, s)), greatest(greatest(p, q), greatest(r, s))};
}

static struct range of_bits(enum opcode opcode, struct range a, struct range b)
{
    if (opcode == OP_AND && (a.low >= 0 || b.low >= 0))
        return (struct range){0, least(a.low >= 0 ? a.high : INT64_MAX, b.low >= 0 ? b.high : INT64_MAX)};
    wide_int low = least(a.low, b.low);
    uint64_t magnitude = (uint64_t)greatest(greatest(a.high, b.high), ~low);
    wide_int mask = magnitude ? UINT64_MAX >> __builtin_clzll(magnitude) : 0;
    return (struct range){low < 0 ? ~mask : 0, mask};
}

static struct range before_wrapping(enum opcode opcode, struct range a, struct range b)
{
    bool shift_is_plain = b.low >= 0 && b.high < 64;
    wide_int magnitude = greatest(a.high, -a.low);
    switch (opcode) {
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_MULTIPLY:
    case OP_MIN:
    case OP_MAX:
        return between_corners(opcode, a, b);
    case OP_NEGATE:
        return (struct range){-a.high, -a.low};
    case OP_ABS:
        return (struct range){0, magnitude};
    case OP_SELECT:
        return (struct range){least(a.low, b.low), greatest(a.high, b.high)};
    case OP_FLOOR_DIVIDE:
    case OP_QUOTIENT:
        return b.low > 0 ? between_corners(opcode, a, b) : (struct range){-magnitude, magnitude};
    case OP_MODULO:
    case OP_REMAINDER:
        return (struct range){least(0, b.low + 1), greatest(0, b.high - 1)};
    case OP_AND:
    case OP_OR:
    case OP_XOR:
        return of_bits(opcode, a, b);
    case OP_SHIFT_LEFT:
        return shift_is_plain ? between_corners(opcode, a, b) : any_i64;
    case OP_SHIFT_RIGHT:
        return shift_is_plain ? between_corners(opcode, a, b)
                              : (struct range){least(a.low, 0), greatest(a.high, 0)};
    default:
        return any_i64;
    }
}

struct range range_of_result(enum opcode opcode, struct range a, struct range b)
{
    struct range range = before_wrapping(opcode, a, b);
    return range_fits(range, DTYPE_I64) ? range : any_i64;
}
