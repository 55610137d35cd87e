/* From text to a tree, which is kept in postfix order so that no later pass has to recurse. */
#pragma once

#include "kernels/expr/expr.h"

/* How a node is typed and lowered. Nodes that differ only in their opcode share a rule. */
enum rule {
    RULE_INTEGER,
    RULE_REAL,
    RULE_ARRAY,
    RULE_INDEX,
    RULE_ARITHMETIC, /* in the common type of its inputs, from the left */
    RULE_FLOATING,   /* always in floats */
    RULE_ROUNDING,   /* leaves an integer as it is */
    RULE_BITWISE,
    RULE_INVERT,
    RULE_PLUS,
    RULE_POWER,
    RULE_COMPARE,
    RULE_COMPARE_SWAPPED,
    RULE_LOGICAL,
    RULE_NOT,
    RULE_ISNAN,
    RULE_WHERE,
    RULE_CLIP,
};

struct node {
    enum rule rule;
    enum opcode opcode;
    unsigned arity, column;
    struct text spelling;
    union {
        uint64_t integer;
        double real;
        unsigned operand;
    };
};

/* `nodes` has room for one node a character, and `text` is no longer than EXPR_MAX_LENGTH. */
int expr_parse(struct text text, const struct scope *scope, struct node *nodes, size_t *count,
               struct error *err);
