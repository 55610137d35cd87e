#include "kernels/expr/lower.h"

/* Higher powers call a function. For floats, more multiplications would round by more than 4 ulp. */
enum { MAX_MULTIPLIED_INTEGER_POWER = 16, MAX_MULTIPLIED_REAL_POWER = 4 };

static const struct range zero_or_one = {0, 1};

static unsigned append_unary(struct builder *builder, enum opcode opcode, enum dtype dtype, unsigned input)
{
    return builder_append(builder, (struct instruction){opcode, dtype, 1, .inputs = {input}});
}

struct value value_in(enum dtype dtype, unsigned instruction)
{
    if (dtype_is_float(dtype))
        return value_of(KIND_REAL, instruction, (struct range){0});
    return value_of(dtype == DTYPE_U64 ? KIND_UNSIGNED : KIND_SIGNED, instruction, range_of_dtype(dtype));
}

struct value lower_integer(wide_int integer)
{
    enum kind kind = integer > INT64_MAX ? KIND_UNSIGNED : KIND_SIGNED;
    return (struct value){kind, FROM_NUMBER, .range = {integer, integer}};
}

struct value lower_real(double real)
{
    return (struct value){KIND_REAL, FROM_NUMBER, .real = real};
}

static struct value compiled_in(struct value value)
{
    if (value.origin == FROM_NUMBER)
        value.origin = FROM_CONSTANT;
    return value;
}

struct value lower_constant(wide_int integer)
{
    return compiled_in(lower_integer(integer));
}

struct value lower_affine(struct builder *builder, const struct affine *affine)
{
    return value_of(KIND_SIGNED, builder_affine(builder, affine), affine_range(affine));
}

uint64_t literal_bits(struct value literal, enum dtype dtype)
{
    bool real = literal.kind == KIND_REAL;
    if (dtype == DTYPE_F32)
        return bits_of_f32(real ? (float)literal.real : (float)literal.range.low);
    if (dtype == DTYPE_F64)
        return bits_of_f64(real ? literal.real : (double)literal.range.low);
    return (uint64_t)literal.range.low;
}

unsigned lower_cast(struct builder *builder, struct value a, enum dtype dtype)
{
    if (a.origin != FROM_INSTRUCTION)
        return builder_append(builder, (struct instruction){a.origin == FROM_NUMBER ? OP_NUMBER : OP_CONSTANT,
                                                            dtype, .immediate = literal_bits(a, dtype)});
    if (dtype_is_half(builder->code[a.instruction].dtype))
        a.instruction = builder_convert(builder, a.instruction, DTYPE_F32);
    return builder_convert(builder, a.instruction, dtype);
}

enum dtype working_dtype(const struct builder *builder, enum kind kind, struct range a, struct range b,
                         struct range result)
{
    if (kind >= KIND_UNSIGNED)
        return kind == KIND_REAL ? builder->real_dtype : DTYPE_U64;
    bool narrow = range_fits(a, DTYPE_I32) && range_fits(b, DTYPE_I32) && range_fits(result, DTYPE_I32);
    return narrow ? DTYPE_I32 : DTYPE_I64;
}

/* Completes an instruction whose first one or two inputs are `a` and `b`. */
static struct value compute(struct builder *builder, struct instruction instruction, enum kind kind,
                            struct value a, struct value b)
{
    struct range range = kind <= KIND_SIGNED ? range_of_result(instruction.opcode, a.range, b.range)
                                             : range_of_dtype(DTYPE_U64);
    instruction.dtype = working_dtype(builder, kind, a.range, b.range, range);
    instruction.inputs[0] = lower_cast(builder, a, instruction.dtype);
    if (instruction.arity > 1)
        instruction.inputs[1] = lower_cast(builder, b, instruction.dtype);
    return value_of(kind, builder_append(builder, instruction), range);
}

struct value lower_unary(struct builder *builder, enum opcode opcode, enum kind kind, struct value a)
{
    return compute(builder, (struct instruction){opcode, .arity = 1}, kind, a, a);
}

struct value lower_binary(struct builder *builder, enum opcode opcode, enum kind kind, struct value a,
                          struct value b)
{
    /* A compiler turns division by a constant into a multiplication, the simplest if there are no signs. */
    if ((opcode == OP_FLOOR_DIVIDE || opcode == OP_MODULO) && kind != KIND_REAL) {
        b = compiled_in(b);
        if (b.origin == FROM_CONSTANT && a.range.low >= 0 && b.range.low > 0)
            opcode = opcode == OP_MODULO ? OP_REMAINDER : OP_QUOTIENT;
    }
    return compute(builder, (struct instruction){opcode, .arity = 2}, kind, a, b);
}

struct value lower_select(struct builder *builder, enum kind kind, struct value condition, struct value a,
                          struct value b)
{
    unsigned first = lower_cast(builder, lower_truth(builder, condition), DTYPE_I32);
    return compute(builder, (struct instruction){OP_SELECT, .arity = 3, .inputs[2] = first}, kind, a, b);
}

static struct value compare_in_common_kind(struct builder *builder, enum opcode opcode, struct value a,
                                           struct value b)
{
    enum dtype dtype = working_dtype(builder, kind_common(a.kind, b.kind), a.range, b.range, zero_or_one);
    unsigned left = lower_cast(builder, a, dtype), right = lower_cast(builder, b, dtype);
    struct instruction instruction = {opcode, DTYPE_I32, 2, .inputs = {left, right}};
    return value_of(KIND_TRUTH, builder_append(builder, instruction), zero_or_one);
}

struct value lower_compare(struct builder *builder, enum opcode opcode, struct value a, struct value b)
{
    struct value plain = compare_in_common_kind(builder, opcode, a, b);
    bool signed_on_left = a.range.low < 0;
    if (kind_common(a.kind, b.kind) != KIND_UNSIGNED || (!signed_on_left && b.range.low >= 0))
        return plain;

    /* A negative integer is below every u64. */
    struct value with_sign = signed_on_left ? a : b, zero = lower_constant(0);
    if (opcode == OP_UNEQUAL || (opcode != OP_EQUAL && signed_on_left))
        return lower_binary(builder, OP_OR, KIND_TRUTH, plain,
                            compare_in_common_kind(builder, OP_LESS, with_sign, zero));
    return lower_binary(builder, OP_AND, KIND_TRUTH, plain,
                        compare_in_common_kind(builder, OP_AT_MOST, zero, with_sign));
}

struct value lower_truth(struct builder *builder, struct value a)
{
    return a.kind == KIND_TRUTH ? a : compare_in_common_kind(builder, OP_UNEQUAL, a, lower_constant(0));
}

static struct value multiply_out(struct builder *builder, enum kind kind, struct value base,
                                 unsigned exponent)
{
    enum dtype dtype = working_dtype(builder, kind, base.range, base.range, base.range);
    if (exponent == 0)
        base = lower_constant(1);
    base = value_of(kind, lower_cast(builder, base, dtype), base.range);
    struct value product = base;
    for (int bit = exponent ? 30 - __builtin_clz(exponent) : -1; bit >= 0; bit--) {
        product = lower_binary(builder, OP_MULTIPLY, kind, product, product);
        if (exponent >> bit & 1)
            product = lower_binary(builder, OP_MULTIPLY, kind, product, base);
    }
    return product;
}

/* pow differs from sqrt at -0 and at -inf. */
static struct value power_of_half(struct builder *builder, struct value base)
{
    struct value root = lower_unary(builder, OP_SQRT, KIND_REAL, base);
    struct value at_bottom = lower_compare(builder, OP_EQUAL, base, compiled_in(lower_real(-INFINITY)));
    return lower_unary(builder, OP_ABS, KIND_REAL, lower_select(builder, KIND_REAL, at_bottom, base, root));
}

struct value lower_power(struct builder *builder, struct value base, struct value exponent)
{
    bool literal = exponent.origin == FROM_NUMBER;
    double power = exponent.kind == KIND_REAL ? exponent.real : (double)exponent.range.low;
    if (literal && power >= 0 && base.kind != KIND_REAL && exponent.kind != KIND_REAL) {
        enum kind kind = kind_common(base.kind, KIND_SIGNED);
        if (power <= MAX_MULTIPLIED_INTEGER_POWER)
            return multiply_out(builder, kind, base, (unsigned)power);
        return lower_binary(builder, OP_POWER, kind, base, exponent);
    }
    if (literal && power >= 0 && power <= MAX_MULTIPLIED_REAL_POWER && power == floor(power))
        return multiply_out(builder, KIND_REAL, base, (unsigned)power);
    if (literal && power == 0.5)
        return power_of_half(builder, base);
    return lower_binary(builder, OP_POWER, KIND_REAL, base, exponent);
}

/* Rounds a float into an integer dtype that holds all of `dtype`. */
static struct value round_for(struct builder *builder, unsigned real, enum dtype dtype)
{
    enum dtype wide = dtype == DTYPE_U64                             ? DTYPE_U64
                      : range_fits(range_of_dtype(dtype), DTYPE_I32) ? DTYPE_I32
                                                                     : DTYPE_I64;
    enum opcode opcode = wide == DTYPE_I32 ? OP_STORE_I32 : wide == DTYPE_I64 ? OP_STORE_I64 : OP_STORE_U64;
    return value_in(wide, append_unary(builder, opcode, wide, real));
}

struct value lower_int(struct builder *builder, struct value a)
{
    if (a.kind == KIND_REAL)
        a = lower_unary(builder, OP_TRUNCATE, KIND_REAL, a);
    if (a.kind >= KIND_UNSIGNED)
        return value_in(DTYPE_I64, lower_store(builder, a, DTYPE_I64));
    return value_of(KIND_SIGNED,
                    lower_cast(builder, a, working_dtype(builder, KIND_SIGNED, a.range, a.range, a.range)),
                    a.range);
}

unsigned lower_store(struct builder *builder, struct value a, enum dtype dtype)
{
    if (dtype_is_half(dtype))
        return builder_convert(builder, lower_cast(builder, a, builder->real_dtype), dtype);
    if (a.kind == KIND_REAL) {
        unsigned real = lower_cast(builder, a, builder->real_dtype);
        a = value_in(builder->real_dtype, real);
        if (dtype_is_float(dtype))
            return append_unary(builder, OP_CANONICAL, dtype, lower_cast(builder, a, dtype));
        a = round_for(builder, real, dtype);
    }
    if (!dtype_is_float(dtype)) {
        struct range limits = range_of_dtype(dtype);
        if (a.range.low < limits.low)
            a = lower_binary(builder, OP_MAX, a.kind, a, lower_constant(limits.low));
        if (a.range.high > limits.high)
            a = lower_binary(builder, OP_MIN, a.kind, a, lower_constant(limits.high));
    }
    return lower_cast(builder, a, dtype);
}
