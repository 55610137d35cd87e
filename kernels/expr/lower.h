/* Operations on the language's values, each of which appends the instructions that compute it. */
#pragma once

#include "kernels/expr/builder.h"

/* In the order of promotion. */
enum kind { KIND_TRUTH, KIND_SIGNED, KIND_UNSIGNED, KIND_REAL };

struct value {
    enum kind kind;
    /* A literal gets its instruction when it is used, in the dtype that is needed there. */
    enum { FROM_INSTRUCTION, FROM_NUMBER, FROM_CONSTANT } origin;
    unsigned instruction;
    struct range range; /* of an integer or a truth value */
    double real;        /* of a real literal */
};

/* No operator takes more, counting the conversions of its own value; nor does the final store. */
enum { MAX_INSTRUCTIONS_PER_NODE = 12 };

static inline struct value value_of(enum kind kind, unsigned instruction, struct range range)
{
    return (struct value){kind, FROM_INSTRUCTION, instruction, .range = range};
}

/* Any value of `dtype`. It stays in that until it is used. */
struct value value_in(enum dtype dtype, unsigned instruction);

/* The narrowest dtype in which an operation of `kind` gives the right values. */
enum dtype working_dtype(const struct builder *builder, enum kind kind, struct range a, struct range b,
                         struct range result);

/* Literals of the text, which become a kernel's arguments. */
struct value lower_integer(wide_int integer);
struct value lower_real(double real);
/* A literal that is compiled into the kernel. */
struct value lower_constant(wide_int integer);
uint64_t literal_bits(struct value literal, enum dtype dtype);

struct value lower_affine(struct builder *builder, const struct affine *affine);

/* These compute in `kind`, which is no lower than that of any input. */
struct value lower_unary(struct builder *builder, enum opcode opcode, enum kind kind, struct value a);
struct value lower_binary(struct builder *builder, enum opcode opcode, enum kind kind, struct value a,
                          struct value b);
struct value lower_select(struct builder *builder, enum kind kind, struct value condition, struct value a,
                          struct value b);

struct value lower_compare(struct builder *builder, enum opcode opcode, struct value a, struct value b);
struct value lower_power(struct builder *builder, struct value base, struct value exponent);
/* Whether `a` is not 0. */
struct value lower_truth(struct builder *builder, struct value a);
/* Truncates toward zero and clamps to i64, with NaN as 0. */
struct value lower_int(struct builder *builder, struct value a);

/* These return the instruction that gives `a` in `dtype`: by a cast, and by rounding and clamping. */
unsigned lower_cast(struct builder *builder, struct value a, enum dtype dtype);
unsigned lower_store(struct builder *builder, struct value a, enum dtype dtype);

static inline enum kind kind_common(enum kind a, enum kind b)
{
    return a > b ? a : b;
}
