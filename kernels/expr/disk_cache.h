/* Compiled kernels that outlast the daemon. The cache is only ever a shortcut, so nothing here reports an
 * error. Any thread or process may call at any time; every call may block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Past either bound, the files least recently used go. */
enum { DISK_CACHE_BYTES = 64 << 20, DISK_CACHE_FILES = 1024 };

struct image {
    void *data; /* from malloc */
    size_t size;
};

/* False unless a file holds exactly this key and is intact. */
bool disk_cache_get(const char *key, struct image *image);
void disk_cache_put(const char *key, struct image image);
