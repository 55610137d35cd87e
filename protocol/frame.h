/* Finds where a MessagePack message ends. msgpack-c allocates whatever a header claims and parses a partial
 * message from the start each time, so only what has passed this scanner is handed to it. */
#pragma once

#include "protocol/error.h"
#include "protocol/limits.h"

#include <stdbool.h>
#include <stdint.h>

/* Zero it before each message. */
struct frame {
    size_t size; /* the message is at least this long; exactly, once complete */
    uint32_t elements;
    int depth;
    uint32_t unread[MAX_MESSAGE_DEPTH]; /* elements left in each open container */
    bool last_header_read;
    bool complete;
};

/* Scans on through `data`, the bytes of the message so far and perhaps more, without allocating. Fails as
 * soon as a header passes a limit (too_large) or is not MessagePack (bad_request). */
int frame_scan(struct frame *frame, const void *data, size_t available, struct error *err);
