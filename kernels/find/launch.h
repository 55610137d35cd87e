#pragma once

#include "kernels/expr/portable.h"

struct find_launch {
    unsigned long long *result; /* starts as all ones, which is both -1 and above every index */
    uint64_t count;
    uint32_t rounds; /* tiles that a block takes */
    uint32_t wave;   /* about how many blocks run at once */
    uint32_t blocks; /* of all the slices */
};
