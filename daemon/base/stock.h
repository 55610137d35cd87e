/* Small heap blocks that the loop keeps for reuse. malloc would look at their neighbours, which other cores
 * have just written, and that costs a fifth of a small job. */
#pragma once

#include <stddef.h>

enum { STOCK_UNIT_BYTES = 512, MAX_STOCKED_BYTES = 33 << 10 };

/* What to ask malloc for, on any thread, for a block that may be given to the stock. */
static inline size_t stock_size(size_t bytes)
{
    return bytes > MAX_STOCKED_BYTES ? bytes
                                     : (bytes + STOCK_UNIT_BYTES - 1) / STOCK_UNIT_BYTES * STOCK_UNIT_BYTES;
}

/* The rest are for the loop. As malloc and free; a block is given with no more `bytes` than it was taken
 * with. */
void *stock_take(size_t bytes);
void stock_give(void *block, size_t bytes);
void stock_clear(void);
