/* The expressions of map, reduce and find. The text is parsed (parse.c), typed and lowered (check.c) and put
 * in order (schedule.c). What comes out is a straight-line program, which the CPU evaluates (evaluate.c) and
 * from which a GPU kernel is generated (generate.c). */
#pragma once

#include "kernels/expr/portable.h"
#include "kernels/op.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { EXPR_MAX_LENGTH = 4096, EXPR_MAX_NESTING = 64 };

enum opcode {
    OP_LOAD,     /* the element of operand `immediate` */
    OP_SCALAR,   /* the one value of the rank-0 operand `immediate` */
    OP_INDEX,    /* the flat index */
    OP_NUMBER,   /* numbers[immediate] */
    OP_CONSTANT, /* the bits in `immediate` */
    OP_CONVERT,  /* as a cast in C; never from a float to an integer */
#define OPCODE(id, ...) OP_##id,
#include "kernels/expr/opcodes.def"
#undef OPCODE
    OPCODE_COUNT
};

/* Arithmetic is in i32, i64, u64, f32 or f64; other dtypes are only loaded and converted. There is no
 * padding, since programs are compared as bytes. */
struct instruction {
    uint8_t opcode, dtype, arity;
    uint8_t unused[5];
    uint16_t inputs[3]; /* earlier instructions */
    uint16_t slot;      /* where the evaluator keeps the value */
    uint64_t immediate;
};

struct expr {
    struct array_type type;   /* the shape of the values, and the dtype that map gives them by default */
    struct instruction *code; /* the last gives the value */
    bool is_truth;
    value_set reads;
    unsigned length, slots;
    unsigned weight;                    /* of one element, as in opcodes.def */
    unsigned bytes_read, widest_read;   /* for one element: from all arrays, and from one */
    uint64_t numbers[EXPR_MAX_NUMBERS]; /* kept out of the code, so that x*2 and x*3 share a kernel */
};

/* What the program is to give. */
struct expr_goal {
    enum {
        GOAL_VALUE,   /* the exact value, in any dtype that holds it; a bare array's in its own */
        GOAL_TRUTH,   /* whether the value is not 0, as a u8 */
        GOAL_DEFAULT, /* the value stored in type.dtype */
        GOAL_DTYPE,   /* the value stored in `dtype` */
    } kind;
    enum dtype dtype;
};

/* Takes time linear in the text. `operands` is as for op.plan. `expr` starts zeroed, and is released whether
 * or not this succeeds. */
int expr_plan(struct expr *expr, struct text text, const struct scope *scope, struct expr_goal goal,
              struct error *err);
void expr_release(struct expr *expr);

static inline value_set expr_reads(const struct expr *expr)
{
    return expr->reads;
}

static inline uint64_t expr_host_bytes(const struct expr *expr)
{
    return expr->length * sizeof *expr->code;
}

/* The dtype in which the program gives its values. */
static inline enum dtype expr_dtype(const struct expr *expr)
{
    return (enum dtype)expr->code[expr->length - 1].dtype;
}

/* The operand that the program gives unchanged, or -1. */
static inline int expr_bare_operand(const struct expr *expr)
{
    return expr->length == 1 && expr->code[0].opcode == OP_LOAD ? (int)expr->code[0].immediate : -1;
}

/* For step.cost: evaluating every element, and writing `result`. */
uint64_t expr_cost(const struct expr *expr, const struct array_type *result);

/* Writes the values of `count` elements, from the flat index `first` on. */
void expr_evaluate(const struct expr *expr, const void *const *operands, uint64_t first, size_t count,
                   void *values);

#ifdef __cplusplus
}
#endif
