/* How the loop hands work to one thread. While that thread is awake, it costs no system call. */
#pragma once

#include "daemon/base/list.h"

#include <pthread.h>
#include <stdatomic.h>

struct inlet {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list items;
    atomic_bool filled;
    bool closed, may_spin;
};

void inlet_init(struct inlet *inlet, bool may_spin);

/* Takes a whole list. Never blocks. */
void inlet_put(struct inlet *inlet, struct list *items);
void inlet_close(struct inlet *inlet);

/* Waits for items, and moves them all to `items`. False once it is closed and empty. */
bool inlet_take(struct inlet *inlet, struct list *items);
