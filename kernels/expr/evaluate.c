/* Runs each instruction over a block of elements, so that dispatch is rare and the loops are vectorised. */
#include "kernels/expr/expr.h"

#include "kernels/expr/scalar.h"
#include "kernels/runtime/workers.h"

#include <stdalign.h>

/* Values are at most a word wide. There are fewer slots than characters, so a block is never empty. */
enum { ARENA_WORDS = 2 * EXPR_MAX_LENGTH, MAX_BLOCK = 1024 };

typedef void loop_fn(void *restrict out, const void *restrict a, const void *restrict b,
                     const void *restrict c, size_t count);

#define LOOP(name, Out, In, element)                                                                         \
    VECTORISED static void name(void *restrict out, const void *restrict a, const void *restrict b,          \
                                const void *restrict c, size_t count)                                        \
    {                                                                                                        \
        const In *first = a, *second = b;                                                                    \
        const int32_t *third = c;                                                                            \
        (void)second, (void)third;                                                                           \
        for (size_t i = 0; i < count; i++)                                                                   \
            ((Out *)out)[i] = element;                                                                       \
    }

/* The forms and the sets of dtypes that opcodes.def names. */
#define UNARY(function, T) LOOP(loop_##function, T, T, function(first[i]))
#define BINARY(function, T) LOOP(loop_##function, T, T, function(first[i], second[i]))
#define COMPARE(function, T) LOOP(loop_##function, int32_t, T, function(first[i], second[i]))
#define CHOOSE(function, T) LOOP(loop_##function, T, T, function(first[i], second[i], third[i]))
#define TO_I32(function, T) LOOP(loop_##function, int32_t, T, function(first[i]))
#define TO_I64(function, T) LOOP(loop_##function, int64_t, T, function(first[i]))
#define TO_U64(function, T) LOOP(loop_##function, uint64_t, T, function(first[i]))
#define INTEGERS(X, ...)                                                                                     \
    X(DTYPE_I32, i32, int32_t, __VA_ARGS__)                                                                  \
    X(DTYPE_I64, i64, int64_t, __VA_ARGS__) X(DTYPE_U64, u64, uint64_t, __VA_ARGS__)
#define REALS(X, ...) X(DTYPE_F32, f32, float, __VA_ARGS__) X(DTYPE_F64, f64, double, __VA_ARGS__)
#define NUMBERS(X, ...) INTEGERS(X, __VA_ARGS__) REALS(X, __VA_ARGS__)

#define DEFINE_LOOP(dtype, suffix, T, function, form) form(function##_##suffix, T)
#define OPCODE(id, function, form, dtypes, ...) dtypes(DEFINE_LOOP, function, form)
#include "kernels/expr/opcodes.def"
#undef OPCODE

/* By opcode and the dtype of the first input. */
static loop_fn *const loops[OPCODE_COUNT][DTYPE_COUNT] = {
#define NAME_LOOP(dtype, suffix, T, function) [dtype] = loop_##function##_##suffix,
#define OPCODE(id, function, form, dtypes, ...) [OP_##id] = {dtypes(NAME_LOOP, function)},
#include "kernels/expr/opcodes.def"
#undef OPCODE
};

/* A cast to an integer does not depend on whether that is signed. */
#define INTEGER_TARGETS(X, from, T)                                                                          \
    X(DTYPE_U8, u8, uint8_t, from, T)                                                                        \
    X(DTYPE_U16, u16, uint16_t, from, T)                                                                     \
    X(DTYPE_U32, u32, uint32_t, from, T) X(DTYPE_U64, u64, uint64_t, from, T) REALS(X, from, T)
#define CASTS(X)                                                                                             \
    X(DTYPE_U8, u8, uint8_t, INTEGER_TARGETS)                                                                \
    X(DTYPE_I8, i8, int8_t, INTEGER_TARGETS)                                                                 \
    X(DTYPE_U16, u16, uint16_t, INTEGER_TARGETS)                                                             \
    X(DTYPE_I16, i16, int16_t, INTEGER_TARGETS)                                                              \
    X(DTYPE_U32, u32, uint32_t, INTEGER_TARGETS)                                                             \
    X(DTYPE_I32, i32, int32_t, INTEGER_TARGETS)                                                              \
    X(DTYPE_U64, u64, uint64_t, INTEGER_TARGETS)                                                             \
    X(DTYPE_I64, i64, int64_t, INTEGER_TARGETS)                                                              \
    X(DTYPE_F32, f32, float, REALS)                                                                          \
    X(DTYPE_F64, f64, double, REALS)

#define DEFINE_CAST(dtype, to, Out, from, In) LOOP(cast_##from##_##to, Out, In, (Out)first[i])
#define DEFINE_CASTS(dtype, from, In, targets) targets(DEFINE_CAST, from, In)
CASTS(DEFINE_CASTS) // NOLINT(bugprone-signed-char-misuse): an i8 is a number

static loop_fn *cast_loop(enum dtype from, enum dtype to)
{
#define NAME_CAST(dtype, to, Out, from, In) [dtype] = cast_##from##_##to,
#define NAME_CASTS(dtype, from, In, targets) [dtype] = {targets(NAME_CAST, from, In)},
    static loop_fn *const casts[DTYPE_COUNT][DTYPE_COUNT] = {CASTS(NAME_CASTS)};
    return casts[from][dtype_is_float(to) ? to : to - dtype_is_signed(to)];
}

/* Repeats the low `size` bytes of `bits`. */
VECTORISED static void fill(char *out, uint64_t bits, size_t size, size_t count)
{
    for (size_t width = 8 * size; width < 64; width *= 2)
        bits = (bits & ((UINT64_C(1) << width) - 1)) | bits << width;
    size_t words = count * size / sizeof bits;
    for (size_t i = 0; i < words; i++)
        memcpy(out + i * sizeof bits, &bits, sizeof bits);
    memcpy(out + words * sizeof bits, &bits, count * size % sizeof bits);
}

VECTORISED static void count_up(void *out, enum dtype dtype, uint64_t first, size_t count)
{
    if (dtype == DTYPE_I32)
        for (uint32_t i = 0; i < (uint32_t)count; i++)
            ((uint32_t *)out)[i] = (uint32_t)first + i;
    else
        for (size_t i = 0; i < count; i++)
            ((uint64_t *)out)[i] = first + i;
}

struct block {
    const struct expr *expr;
    const void *const *operands;
    uint64_t first;
    size_t count;
    char *arena;
    size_t slot_bytes;
};

/* Arrays are read where they lie. */
static const void *values_of(const struct block *block, const struct instruction *instruction)
{
    if (instruction->opcode == OP_LOAD)
        return (const char *)block->operands[instruction->immediate] +
               block->first * dtype_size(instruction->dtype);
    return block->arena + instruction->slot * block->slot_bytes;
}

static void execute(const struct block *block, const struct instruction *instruction, void *out)
{
    const struct instruction *code = block->expr->code;
    size_t size = dtype_size(instruction->dtype);
    uint64_t bits = instruction->immediate;
    switch (instruction->opcode) {
    case OP_LOAD:
        return;
    case OP_INDEX:
        count_up(out, instruction->dtype, block->first, block->count);
        return;
    case OP_SCALAR:
        memcpy(&bits, block->operands[instruction->immediate], size);
        fill(out, bits, size, block->count);
        return;
    case OP_NUMBER:
    case OP_CONSTANT:
        fill(out, instruction->opcode == OP_NUMBER ? block->expr->numbers[bits] : bits, size, block->count);
        return;
    default:
        break;
    }
    const void *in[3] = {NULL};
    for (unsigned i = 0; i < instruction->arity; i++)
        in[i] = values_of(block, &code[instruction->inputs[i]]);
    enum dtype from = code[instruction->inputs[0]].dtype;
    loop_fn *loop = instruction->opcode == OP_CONVERT ? cast_loop(from, instruction->dtype)
                                                      : loops[instruction->opcode][from];
    loop(out, in[0], in[1], in[2], block->count);
}

void expr_evaluate(const struct expr *expr, const void *const *operands, uint64_t first, size_t count,
                   void *values)
{
    alignas(64) char arena[ARENA_WORDS * sizeof(uint64_t)];
    size_t most = MAX_BLOCK, size = dtype_size(expr_dtype(expr));
    while (most * expr->slots > ARENA_WORDS)
        most /= 2;
    struct block block = {expr, operands, first, count, arena, most * sizeof(uint64_t)};
    const struct instruction *last = &expr->code[expr->length - 1];
    if (last->opcode == OP_LOAD) {
        memcpy(values, values_of(&block, last), count * size);
        return;
    }
    for (size_t done = 0; done < count; done += most) {
        block.first = first + done;
        block.count = count - done < most ? count - done : most;
        for (const struct instruction *at = expr->code; at < last; at++)
            execute(&block, at, arena + at->slot * block.slot_bytes);
        execute(&block, last, (char *)values + done * size);
    }
}
