/* How other threads hand results to the loop. While the loop is awake, posting costs no system call. */
#pragma once

#include "daemon/base/list.h"

#include <stdatomic.h>
#include <uv.h>

struct letter {
    struct list link;
    void (*deliver)(struct letter *letter); /* on the loop */
    size_t bytes; /* from here on that the sender has used, if worth fetching ahead */
};

struct mailbox {
    uv_async_t wake;
    pthread_mutex_t lock;
    struct list letters;
    atomic_bool filled, asleep;
};

int mailbox_init(struct mailbox *mailbox, uv_loop_t *loop);

/* Any thread. Takes a whole list of letters. */
void mailbox_post(struct mailbox *mailbox, struct list *letters);

/* False if letters wait. Otherwise the next post wakes the loop. */
bool mailbox_allow_sleep(struct mailbox *mailbox);

/* Returns whether there were any. */
bool mailbox_deliver(struct mailbox *mailbox);
