/* The rules for shapes and types. */
#include "kernels/expr/lower.h"
#include "kernels/expr/parse.h"
#include "kernels/expr/schedule.h"
#include "kernels/expr/token.h"

#include <assert.h>
#include <stdlib.h>

static_assert((int)EXPR_OPERANDS == (int)MAX_JOB_VALUES, "kernels take every operand");
static_assert((EXPR_MAX_LENGTH + 1) * MAX_INSTRUCTIONS_PER_NODE <= UINT16_MAX,
              "instructions have 16-bit ids");

struct checker {
    const struct array_type *const *operands;
    unsigned x;
    struct array_type type; /* of the result; its dtype is set last */
    struct builder builder;
    struct value arrays[MAX_JOB_VALUES];
    struct error *err;
};

static bool calls_for_f64(enum dtype dtype)
{
    return dtype != DTYPE_F32 && dtype_size(dtype) >= 4;
}

/* Notes the column of each array's first mention, and settles the shape. */
static int check_shapes(struct checker *checker, const struct node *nodes, size_t count, unsigned *mentions)
{
    const struct array_type *const *operands = checker->operands;
    int shaping = -1;
    struct text shaping_name = {"x", 1};
    for (const struct node *node = nodes; node < nodes + count; node++) {
        if (node->rule != RULE_ARRAY || mentions[node->operand])
            continue;
        mentions[node->operand] = node->column;
        const struct array_type *type = operands[node->operand];
        char shape[SHAPE_TEXT_SIZE], other[SHAPE_TEXT_SIZE];
        if (shaping < 0 || operands[shaping]->rank == 0)
            shaping = (int)node->operand, shaping_name = node->spelling;
        else if (type->rank > 0 && !array_same_shape(type, operands[shaping]))
            return error_at(checker->err, node->column,
                            "%.*s has the shape %s but %.*s has %s; they must be equal, or one of rank 0",
                            TEXT_ARG(node->spelling), shape_format(shape, type), TEXT_ARG(shaping_name),
                            shape_format(other, operands[shaping]));
    }
    if (shaping < 0)
        mentions[shaping = (int)checker->x] = 1;
    checker->type = *operands[shaping];
    return 0;
}

/* Also settles the dtype of floats. */
static void load_arrays(struct checker *checker, const struct node *nodes, size_t count,
                        const unsigned *mentions)
{
    bool wide = false;
    for (size_t i = 0; i < count; i++)
        wide |= nodes[i].rule == RULE_INDEX;
    for (unsigned operand = 0; operand < MAX_JOB_VALUES; operand++) {
        if (!mentions[operand])
            continue;
        const struct array_type *type = checker->operands[operand];
        bool spread = type->rank < checker->type.rank;
        wide |= !spread && calls_for_f64(type->dtype);
        checker->arrays[operand] =
            lower_array(&checker->builder, spread ? OP_SCALAR : OP_LOAD, operand, type->dtype);
    }
    checker->builder.real_dtype = wide ? DTYPE_F64 : DTYPE_F32;
}

static enum kind kind_of_all(const struct value *values, unsigned count, enum kind lowest)
{
    for (unsigned i = 0; i < count; i++)
        lowest = kind_common(lowest, values[i].kind);
    return lowest;
}

/* Applies a function of one value, or folds one of two over the values. */
static struct value apply(struct builder *builder, const struct node *node, enum kind kind,
                          const struct value *in)
{
    if (node->arity == 1)
        return lower_unary(builder, node->opcode, kind, in[0]);
    struct value result = in[0];
    for (unsigned i = 1; i < node->arity; i++)
        result = lower_binary(builder, node->opcode, kind, result, in[i]);
    return result;
}

static struct value opposite(struct builder *builder, struct value truth)
{
    return lower_binary(builder, OP_XOR, KIND_TRUTH, truth, lower_constant(1));
}

/* A truth value as an integer; anything else as it is. */
static struct value as_number(struct value value)
{
    value.kind = kind_common(value.kind, KIND_SIGNED);
    return value;
}

static bool negates_literal(const struct node *node, const struct value *in)
{
    return node->rule == RULE_ARITHMETIC && node->opcode == OP_NEGATE && in[0].origin == FROM_NUMBER;
}

static int check_inputs(const struct node *node, const struct value *in, struct error *err)
{
    if ((node->rule == RULE_BITWISE || node->rule == RULE_INVERT) &&
        kind_of_all(in, node->arity, KIND_TRUTH) == KIND_REAL)
        return error_at(err, node->column,
                        "'%.*s' takes integers or truth values, not a float; comparisons beside it need "
                        "parentheses",
                        TEXT_ARG(node->spelling));
    if (negates_literal(node, in) && -in[0].range.low < INT64_MIN)
        return error_at(err, node->column, "the integer is below %s; write a float, such as -1e19", "-2**63");
    return 0;
}

static struct value lower_node(struct checker *checker, const struct node *node, const struct value *in)
{
    struct builder *builder = &checker->builder;
    enum kind kind = kind_of_all(in, node->arity, KIND_SIGNED);
    if (negates_literal(node, in))
        return kind == KIND_REAL ? lower_real(-in[0].real) : lower_integer(-in[0].range.low);

    switch (node->rule) {
    case RULE_INTEGER:
        return lower_integer(node->integer);
    case RULE_REAL:
        return lower_real(node->real);
    case RULE_ARRAY:
        return checker->arrays[node->operand];
    case RULE_INDEX:
        return lower_index(builder, array_count(&checker->type));
    case RULE_ARITHMETIC:
        return apply(builder, node, kind, in);
    case RULE_FLOATING:
        return apply(builder, node, KIND_REAL, in);
    case RULE_ROUNDING:
        return kind == KIND_REAL ? apply(builder, node, kind, in) : as_number(in[0]);
    case RULE_BITWISE: {
        bool shifts = node->opcode == OP_SHIFT_LEFT || node->opcode == OP_SHIFT_RIGHT;
        return apply(builder, node, shifts ? kind : kind_of_all(in, 2, KIND_TRUTH), in);
    }
    case RULE_INVERT:
        return in[0].kind == KIND_TRUTH ? opposite(builder, in[0])
                                        : lower_binary(builder, OP_XOR, kind, in[0], lower_constant(-1));
    case RULE_PLUS:
        return as_number(in[0]);
    case RULE_POWER:
        return lower_power(builder, in[0], in[1]);
    case RULE_COMPARE:
        return lower_compare(builder, node->opcode, in[0], in[1]);
    case RULE_COMPARE_SWAPPED:
        return lower_compare(builder, node->opcode, in[1], in[0]);
    case RULE_LOGICAL: {
        struct value left = lower_truth(builder, in[0]);
        return lower_binary(builder, node->opcode, KIND_TRUTH, left, lower_truth(builder, in[1]));
    }
    case RULE_NOT:
        return opposite(builder, lower_truth(builder, in[0]));
    case RULE_ISNAN:
        return lower_compare(builder, OP_UNEQUAL, in[0], in[0]);
    case RULE_WHERE:
        return lower_select(builder, kind_of_all(in + 1, 2, KIND_SIGNED), in[0], in[1], in[2]);
    case RULE_CLIP:
        return lower_binary(builder, OP_MIN, kind, lower_binary(builder, OP_MAX, kind, in[0], in[1]), in[2]);
    }
    abort();
}

static enum dtype default_dtype(const struct builder *builder, struct value value)
{
    static const enum dtype by_kind[] = {DTYPE_U8, DTYPE_I64, DTYPE_U64};
    return value.kind == KIND_REAL ? builder->real_dtype : by_kind[value.kind];
}

/* Narrow integers are cheaper to add up and to compare. */
static enum dtype narrowest_dtype(const struct builder *builder, struct value value)
{
    if (value.kind == KIND_SIGNED && range_fits(value.range, DTYPE_I32))
        return range_fits(value.range, DTYPE_I16) ? DTYPE_I16 : DTYPE_I32;
    return default_dtype(builder, value);
}

/* Returns the instruction that meets the goal. */
static unsigned lower_goal(struct checker *checker, struct value value, bool bare, struct expr_goal goal)
{
    struct builder *builder = &checker->builder;
    if (!bare)
        checker->type.dtype = default_dtype(builder, value);
    if (goal.kind == GOAL_TRUTH)
        return lower_cast(builder, lower_truth(builder, value), DTYPE_U8);
    enum dtype dtype = goal.kind == GOAL_DTYPE ? goal.dtype : checker->type.dtype;
    if (bare && dtype == checker->type.dtype)
        return value.instruction;
    if (goal.kind == GOAL_VALUE)
        return lower_cast(builder, value, narrowest_dtype(builder, value));
    return lower_store(builder, value, dtype);
}

static int refuse_memory(struct error *err)
{
    return error_set(err, ERR_NO_MEMORY, "the daemon has no host memory left for the expression");
}

/* `stack` has room for a value a node. */
static int check_tree(struct expr *expr, struct checker *checker, const struct node *nodes, size_t count,
                      struct value *stack, struct expr_goal goal)
{
    unsigned mentions[MAX_JOB_VALUES] = {0};
    if (check_shapes(checker, nodes, count, mentions))
        return ERR_BAD_OP;
    load_arrays(checker, nodes, count, mentions);

    struct value *top = stack;
    for (const struct node *node = nodes; node < nodes + count; node++, top++) {
        top -= node->arity;
        if (check_inputs(node, top, checker->err))
            return ERR_BAD_OP;
        *top = lower_node(checker, node, top);
    }
    unsigned root = lower_goal(checker, stack[0], count == 1 && nodes[0].rule == RULE_ARRAY, goal);
    expr->type = checker->type;
    return expr_schedule(expr, checker->builder.code, root) ? 0 : refuse_memory(checker->err);
}

int expr_plan(struct expr *expr, struct text text, const struct scope *scope, struct expr_goal goal,
              struct error *err)
{
    if (text.size > EXPR_MAX_LENGTH)
        return error_at(err, EXPR_MAX_LENGTH + 1, "the expression has %zu characters; the limit is %d",
                        text.size, EXPR_MAX_LENGTH);
    size_t room = text.size + 1, count = 0;
    struct node *nodes = malloc(room * sizeof *nodes);
    struct value *stack = calloc(room, sizeof *stack);
    struct instruction *code = malloc(room * MAX_INSTRUCTIONS_PER_NODE * sizeof *code);
    struct checker checker = {.operands = scope->types, .x = scope->x, .builder.code = code, .err = err};

    int failed = nodes && stack && code ? expr_parse(text, scope, nodes, &count, err) : refuse_memory(err);
    if (!failed)
        failed = check_tree(expr, &checker, nodes, count, stack, goal);
    free(code);
    free(stack);
    free(nodes);
    return failed;
}

void expr_release(struct expr *expr)
{
    free(expr->code);
    expr->code = NULL;
}

uint64_t expr_cost(const struct expr *expr, const struct array_type *result)
{
    /* A data-centre GPU runs about this much weight while it moves a byte. */
    const double weight_per_byte = 7;
    double elements = (double)array_count(&expr->type);
    double moved = elements * expr->bytes_read + (double)array_bytes(result);
    double computed = elements * expr->weight / weight_per_byte;
    /* However few the elements, one thread's instructions run one after another. */
    double waited = expr->weight > 64 ? 8192.0 * expr->weight : 1;
    return (uint64_t)fmin(fmax(fmax(moved, computed), waited), 0x1p60);
}
