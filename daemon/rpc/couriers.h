/* Threads that make the loop's system calls on sockets while it has more to do. Reading a small job and
 * waking its client cost more than all the rest of it. */
#pragma once

#include "daemon/base/mailbox.h"
#include "daemon/base/thread_queue.h"
#include "protocol/error.h"

enum { COURIER_COUNT = 2 };

/* A call that never blocks. Its letter is posted once a courier has made it. */
struct trip {
    struct letter letter;
    void (*make)(struct trip *trip);
};

struct courier {
    struct thread_queue queue;
    struct mailbox *mailbox;
    pthread_t thread;
};

struct couriers {
    struct courier each[COURIER_COUNT];
    struct list waiting[COURIER_COUNT];
    unsigned next;
};

int couriers_start(struct couriers *couriers, struct mailbox *mailbox, struct error *err);
void couriers_stop(struct couriers *couriers);

/* Trips wait for couriers_dispatch, so that each courier's are handed over together. */
void couriers_take(struct couriers *couriers, struct trip *trip);
void couriers_dispatch(struct couriers *couriers);
