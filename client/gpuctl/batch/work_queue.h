/* Deals items out to threads, and keeps what they print in the items' order. */
#pragma once

#include "client/gpuctl/batch/items.h"

#include <pthread.h>

struct work_queue {
    struct item **items;
    size_t count;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t taken;
    size_t finished;
    size_t printed; /* the items before this one are done, and their lines are out */
    bool halted;
};

void work_queue_init(struct work_queue *queue, struct item **items, size_t count);
void work_queue_release(struct work_queue *queue);

/* NULL when none is left, or after a halt. */
struct item *work_queue_take(struct work_queue *queue);

/* Waits until every earlier item is done; stdout is then the caller's until it finishes this one. */
void work_queue_await_earlier(struct work_queue *queue, const struct item *item);

/* With `halt`, no further item is dealt. */
void work_queue_finish(struct work_queue *queue, struct item *item, bool halt);

/* Waits up to `timeout_ms` for all the work to end. Returns whether it has, and how many items are done. */
bool work_queue_await_end(struct work_queue *queue, unsigned timeout_ms, size_t *finished);
