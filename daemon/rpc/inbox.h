/* The bytes that a connection has received and not yet served. It holds no memory while it is empty. */
#pragma once

#include "daemon/base/errand.h"
#include "daemon/rpc/request.h"
#include "protocol/frame.h"

/* Any connection may have this much. A larger message is charged to its user. */
enum { INBOX_BYTES = 32 * 1024 };

struct inbox {
    char *data; /* that of a message_block */
    size_t start, end, capacity;
    struct frame frame; /* of the message at `start` */
};

enum message_kind { MESSAGE_UNKNOWN_YET, MESSAGE_REQUEST, MESSAGE_NOTIFICATION };

struct message_head {
    enum message_kind kind;
    bool has_id;
    uint64_t id;
};

/* Examines the first message, as far as it has come. After a failure the stream makes no more sense, though
 * `head` may have an id to answer. */
int inbox_scan(struct inbox *inbox, struct message_head *head, struct error *err);

/* The capacity that reading more of an incomplete message calls for. */
size_t inbox_capacity_wanted(const struct inbox *inbox);
/* Grows to that capacity, and returns how many bytes to read to `data + end`; 0 if out of memory. */
size_t inbox_make_room(struct inbox *inbox, struct errand_queue *housekeeping);

/* Gives the request a complete message's block, until inbox_consume. False if out of memory. */
bool inbox_lend(struct inbox *inbox, struct request *request);
/* Drops the complete message. */
void inbox_consume(struct inbox *inbox, struct request *request, struct errand_queue *housekeeping);

void inbox_clear(struct inbox *inbox, struct errand_queue *housekeeping);

static inline bool inbox_is_empty(const struct inbox *inbox)
{
    return inbox->start == inbox->end;
}
