/* How the loop hands work to one thread. While that thread is awake, it costs no system call. */
#pragma once

#include "daemon/base/list.h"

#include <pthread.h>
#include <stdatomic.h>

struct thread_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list items;
    atomic_bool filled;
    bool closed, may_spin, was_busy;
};

void thread_queue_init(struct thread_queue *queue, bool may_spin);

/* Takes a whole list. Never blocks. */
void thread_queue_put(struct thread_queue *queue, struct list *items);
void thread_queue_close(struct thread_queue *queue);

/* Waits for items, and moves them all to `items`; a few seconds after the last, and then seldom, it returns
 * with none, for chores. False once it is closed and empty. */
bool thread_queue_take(struct thread_queue *queue, struct list *items);
