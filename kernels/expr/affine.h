/* Sums of digits. An address that is one can be followed through slices, transposes and reshapes. */
#pragma once

#include "kernels/expr/range.h"

struct affine {
    int64_t offset;
    unsigned count;
    struct term {
        int64_t scale;
        struct digit digit;
    } terms[ARRAY_MAX_RANK]; /* by stride, and joined wherever two digits make one */
};

struct affine affine_of_digit(struct digit digit);
/* The position along an axis of `shape`. */
struct affine affine_of_axis(const struct array_type *shape, int axis);

/* These are false, and leave rubbish, if the result has too many terms or is far larger than any array. */

/* sum += scale * part */
bool affine_add(struct affine *sum, const struct affine *part, int64_t scale);
/* `digit` of `index`, which is below `count`. Also false if that is no sum of digits. */
bool affine_take_digit(const struct affine *index, uint64_t count, struct digit digit, struct affine *result);
/* What an instruction gives. Also false if it is no sum of digits, or a very long one. */
bool affine_of_instruction(const struct instruction *code, const struct digit *digits, unsigned instruction,
                           struct affine *result);

struct range affine_range(const struct affine *affine);
/* Whether it is the flat index of `count` elements. */
bool affine_is_index(const struct affine *affine, uint64_t count);
