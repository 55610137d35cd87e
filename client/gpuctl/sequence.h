/* Deals items out to threads, and keeps what they print in the items' order. */
#pragma once

#include "client/gpuctl/items.h"

#include <pthread.h>

struct sequence {
    struct item **items;
    size_t count;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t taken;
    size_t finished;
    size_t printed; /* the items before this one are done, and their lines are out */
    bool halted;
};

void sequence_init(struct sequence *sequence, struct item **items, size_t count);
void sequence_release(struct sequence *sequence);

/* NULL when none is left, or after a halt. */
struct item *sequence_take(struct sequence *sequence);

/* Waits until every earlier item is done; stdout is then the caller's until it finishes this one. */
void sequence_await_turn(struct sequence *sequence, const struct item *item);

/* With `halt`, no further item is dealt. */
void sequence_finish(struct sequence *sequence, struct item *item, bool halt);

/* Waits up to `timeout_ms` for all the work to end. Returns whether it has, and how many items are done. */
bool sequence_await_end(struct sequence *sequence, unsigned timeout_ms, size_t *finished);
