#include "daemon/base/stock.h"

#include <stdlib.h>

enum { SIZE_COUNT = MAX_STOCKED_BYTES / STOCK_UNIT_BYTES + 1, MAX_BLOCKS_A_SIZE = 1024 };

/* Sanitizers must see each block freed. */
#ifdef GPUJOB_SANITIZED
enum { MAX_TOTAL_BYTES = 0 };
#else
enum { MAX_TOTAL_BYTES = 8 << 20 };
#endif

static struct blocks {
    size_t count;
    void *each[MAX_BLOCKS_A_SIZE];
} by_size[SIZE_COUNT];
static size_t total_bytes;

static struct blocks *blocks_of(size_t size)
{
    return size > 0 && size <= MAX_STOCKED_BYTES ? &by_size[size / STOCK_UNIT_BYTES] : NULL;
}

void *stock_take(size_t bytes)
{
    size_t size = stock_size(bytes);
    struct blocks *kept = blocks_of(size);
    if (!kept || kept->count == 0)
        return malloc(size);
    total_bytes -= size;
    return kept->each[--kept->count];
}

void stock_give(void *block, size_t bytes)
{
    size_t size = stock_size(bytes);
    struct blocks *kept = blocks_of(size);
    if (!block || !kept || kept->count == MAX_BLOCKS_A_SIZE || total_bytes + size > MAX_TOTAL_BYTES) {
        free(block);
        return;
    }
    total_bytes += size;
    kept->each[kept->count++] = block;
}

void stock_clear(void)
{
    for (struct blocks *kept = by_size; kept < by_size + SIZE_COUNT; kept++)
        while (kept->count > 0)
            free(kept->each[--kept->count]);
    total_bytes = 0;
}
