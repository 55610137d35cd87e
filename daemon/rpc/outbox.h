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

/* Appends a block that suits the stock without copying it, and frees it once it is sent. */
void outbox_adopt(struct outbox *outbox, void *block, size_t bytes);

enum { PARCEL_PARTS = 32 };

/* The front of an outbox, on its way out. Until it is settled, the outbox may be added to but not cleared. */
struct parcel {
    int fd;
    ssize_t sent; /* -1 if the connection is no use */
    size_t part_count;
    struct iovec parts[PARCEL_PARTS];
};

void outbox_wrap(const struct outbox *outbox, int fd, struct parcel *parcel);
/* Any thread. Sends what the socket takes at once. */
void parcel_send(struct parcel *parcel);
/* Drops what was sent. */
void outbox_settle(struct outbox *outbox, const struct parcel *parcel);

static inline bool outbox_is_empty(const struct outbox *outbox)
{
    return list_empty(&outbox->chunks);
}
