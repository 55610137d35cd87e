/* Threads that send replies while the loop has more to do. Waking a sleeping client costs its sender about as
 * much as all the rest of a small job. */
#pragma once

#include "daemon/base/thread_queue.h"
#include "daemon/rpc/outbox.h"
#include "protocol/error.h"

enum { COURIER_COUNT = 2 };

struct courier {
    struct thread_queue queue;
    struct mailbox *mailbox;
    pthread_t thread;
};

struct couriers {
    struct courier each[COURIER_COUNT];
    unsigned next;
};

int couriers_start(struct couriers *couriers, struct mailbox *mailbox, struct error *err);
void couriers_stop(struct couriers *couriers);

/* The parcel's letter is posted once it has been sent. */
void couriers_take(struct couriers *couriers, struct parcel *parcel);
