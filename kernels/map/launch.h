#pragma once

#include "kernels/expr/portable.h"

struct map_launch {
    void *result;
    uint64_t count;
};
