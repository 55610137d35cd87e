/* Random expressions, and what the language's rules say that they give. Shares no code with kernels/expr. */
#pragma once

#include "tests/unit/array_cases.h"

enum { CASE_INPUTS = 3, CASE_TEXT_SIZE = 2048 };

struct expr_case {
    struct array inputs[CASE_INPUTS]; /* x, y and the rank-0 z */
    char text[CASE_TEXT_SIZE];
    struct array expected; /* as map gives it by default */
};

/* Uses only operations that are exact on both back ends. */
struct expr_case expr_case_random(int rank, const uint64_t *shape);
void expr_case_free(struct expr_case *expr_case);
