/* The layout ops, an element at a time, and random steps of them. */
#pragma once

#include "tests/unit/harness.h"

/* Steps as text, and the array that they must give. */
struct chain {
    char text[2048];
    struct array result;
};

/* Takes a copy of `x`. */
struct chain chain_start(const struct array *x);

/* A range for each axis: so many elements, from a start, by a step. */
struct pick {
    int64_t start, count, step;
};

void chain_slice(struct chain *chain, const struct pick *picks);
void chain_transpose(struct chain *chain, const int *axes);
void chain_reshape(struct chain *chain, int rank, const uint64_t *shape);
void chain_add_random(struct chain *chain);
