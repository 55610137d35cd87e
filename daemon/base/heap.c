#include "daemon/base/heap.h"

#include "daemon/base/basics.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    LEAST_MAPPED_BYTES = 4 << 20, /* smaller messages reuse the heap; these go straight back to the system */
    KEPT_END_BYTES = 16 << 20,    /* of each arena, between trims */
    SLACK_BYTES = 2 << 20,
    TRIMMING_FREE_BYTES = 64 << 10, /* glibc looks at an arena's end only after a free of this much */
};

void heap_configure(void)
{
    mallopt(M_MMAP_THRESHOLD, LEAST_MAPPED_BYTES);
    mallopt(M_TRIM_THRESHOLD, KEPT_END_BYTES);
    mallopt(M_MXFAST, 0); /* or each job's larger blocks would first sweep up the small ones */
}

/* Of the process's own memory, not of files or clients' regions. */
static uint64_t resident_bytes(void)
{
    char text[128] = "", *at = text;
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    strtoull(at, &at, 10);
    uint64_t resident = strtoull(at, &at, 10), shared = strtoull(at, &at, 10);
    return size > 0 ? (resident - shared) * (uint64_t)getpagesize() : 0;
}

void heap_trim(void)
{
    static uint64_t trimmed_bytes; /* the least that was resident since the last trim */
    /* Only when it has grown, since trimming holds the heap's locks. */
    uint64_t resident = resident_bytes();
    if (resident > trimmed_bytes + SLACK_BYTES) {
        malloc_trim(0);
        resident = trimmed_bytes = resident_bytes();
    }
    trimmed_bytes = MIN(trimmed_bytes, resident);
}

void heap_trim_own_arena(void)
{
    static _Thread_local uint64_t trimmed_ns;
    uint64_t now_ns = clock_ns();
    if (now_ns - trimmed_ns < NS_PER_S)
        return;
    trimmed_ns = now_ns;
    void *volatile block = malloc(TRIMMING_FREE_BYTES);
    mallopt(M_TRIM_THRESHOLD, 0);
    free(block);
    mallopt(M_TRIM_THRESHOLD, KEPT_END_BYTES);
}
