/* Replies waiting to be sent. Small ones share blocks, and go out in one system call. */
#pragma once

#include "daemon/base/errand.h"

#include <msgpack.h>

struct outbox {
    msgpack_packer packer; /* appends */
    struct list chunks;
    uint64_t bytes; /* of memory held */
    bool broken;    /* memory ran out, so part of a reply is missing */
    struct errand_queue *housekeeping;
};

void outbox_init(struct outbox *outbox, struct errand_queue *housekeeping);
void outbox_clear(struct outbox *outbox);

/* Appends a heap block without copying it, and frees it once it is sent. */
void outbox_adopt(struct outbox *outbox, void *block, size_t bytes);

/* Sends what the socket takes at once. Returns how many bytes that was, or -1 if the connection is no use. */
ssize_t outbox_send(struct outbox *outbox, int fd);

static inline bool outbox_is_empty(const struct outbox *outbox)
{
    return list_empty(&outbox->chunks);
}
