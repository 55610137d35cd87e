/* The CPU's inner loops. */
#pragma once

#include "kernels/reduce/partial.h"
#include "protocol/array.h"

enum { MAX_RUN = 4096 };

/* Neighbours on a line. */
struct run {
    const void *values;
    size_t count, stride; /* at most MAX_RUN values, `stride` elements apart */
    uint64_t position;    /* of the first, on its line */
};

/* Adds a run to what came before it on its line. */
typedef void fold_fn(struct partial *total, const struct run *run, struct reduction reduction);

fold_fn *cpu_fold_of(enum fold fold, enum dtype dtype);
