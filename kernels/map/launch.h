#pragma once

#include "kernels/expr/portable.h"

struct map_launch {
    void *result;
    uint64_t count;
    /* Where tiles have several rows. */
    uint64_t row_length;
    uint32_t tiles_across;
};
