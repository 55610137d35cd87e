/* Memory shared with the daemon: the caller's own allocations, and the library's for staging large arrays. */
#pragma once

#include "protocol/error.h"

#include <stdbool.h>
#include <stdint.h>

struct block {
    struct block *next;
    char *data;
    size_t size;
    int fd;        /* a staging block's is closed once it is attached */
    bool attached; /* as `region`, on the present socket */
    uint64_t region;
    bool staging;
    bool busy; /* a request is using this staging block */
};

/* Maps a sealed memfd, and puts it first in the list. */
int gj_block_add(struct block **list, size_t size, bool staging, struct error *err);
void gj_block_remove(struct block **list, struct block *block);

/* The caller's allocation that holds all of the range, or NULL. */
struct block *gj_block_holding(struct block *list, const void *data, size_t size);

/* For when the socket is gone: unmaps the staging blocks that are idle, and marks the rest as not attached.
 */
void gj_blocks_disown(struct block **list);
