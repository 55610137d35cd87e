#include "daemon/base/heap.h"

#include "daemon/base/basics.h"

#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>

/* Trimming holds the heap's locks, and what it gives back may have to be faulted in again. */
#define TRIM_INTERVAL_NS (2500 * NS_PER_MS)

enum {
    LEAST_MAPPED_BYTES = 4 << 20, /* smaller messages reuse the heap; these go straight back to the system */
    KEPT_END_BYTES = 16 << 20,    /* of each arena, between trims */
    TRIMMING_FREE_BYTES = 64 << 10, /* glibc looks at an arena's end only after a free of this much */
};

void heap_configure(void)
{
    mallopt(M_MMAP_THRESHOLD, LEAST_MAPPED_BYTES);
    mallopt(M_TRIM_THRESHOLD, KEPT_END_BYTES);
    mallopt(M_MXFAST, 0); /* or each job's larger blocks would first sweep up the small ones */
}

static bool is_due(uint64_t *last_ns)
{
    uint64_t now_ns = clock_ns();
    if (now_ns - *last_ns < TRIM_INTERVAL_NS)
        return false;
    *last_ns = now_ns;
    return true;
}

void heap_trim(void)
{
    static uint64_t trimmed_ns;
    if (is_due(&trimmed_ns))
        malloc_trim(0);
}

void heap_trim_own_arena(void)
{
    static _Thread_local uint64_t trimmed_ns;
    if (!is_due(&trimmed_ns))
        return;
    void *volatile block = malloc(TRIMMING_FREE_BYTES);
    mallopt(M_TRIM_THRESHOLD, 0);
    free(block);
    mallopt(M_TRIM_THRESHOLD, KEPT_END_BYTES);
}
