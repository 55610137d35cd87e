/* From text to a tree, which is kept in postfix order so that no later pass has to recurse. */
#pragma once

#include "kernels/expr/expr.h"

/* How a node is typed and lowered. Nodes that differ only in their opcode share a rule. */
enum rule {
    RULE_INTEGER,
    RULE_REAL,
    RULE_ARRAY, /* its inputs are its indices, if it has any */
    RULE_LIST,  /* its inputs are its items, and then the same */
    RULE_INDEX,
    RULE_POSITION,
    RULE_SIZE,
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
    RULE_ISFINITE,
    RULE_INT,
    RULE_WHERE,
    RULE_CLIP,
};

enum { ALL_AXES = -1 };

struct node {
    enum rule rule;
    enum opcode opcode;
    unsigned arity, column;
    struct text spelling;
    unsigned items; /* of a list */
    union {
        uint64_t integer;
        double real;
        unsigned value;
        struct {
            int axis;
            bool is_of_image; /* the axis counts from an image's rows */
        };
    };
};

struct tree {
    struct node *nodes; /* from malloc, even after a failure */
    size_t count;
};

int expr_parse(struct tree *tree, struct text text, const struct scope *scope, struct error *err);
