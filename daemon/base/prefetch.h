/* Memory that another core has just used costs a miss a line, and a small job is mostly those. Asked for
 * together, the misses overlap. */
#pragma once

#include <stddef.h>

enum { CACHE_LINE_BYTES = 64 };

static inline void prefetch_to_read(const void *memory, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)memory + at);
}

static inline void prefetch_to_write(const void *memory, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE_BYTES)
#if defined(__x86_64__) /* where the builtin would only read, unless built for newer processors */
        __asm__ volatile("prefetchw (%0)" : : "r"((const char *)memory + at));
#else
        __builtin_prefetch((const char *)memory + at, 1);
#endif
}
