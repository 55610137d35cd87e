#include "daemon/base/inlet.h"

#include "daemon/base/basics.h"

void inlet_init(struct inlet *inlet, bool may_spin)
{
    *inlet = (struct inlet){.lock = BRIEF_MUTEX, .changed = PTHREAD_COND_INITIALIZER, .may_spin = may_spin};
    list_init(&inlet->items);
}

void inlet_put(struct inlet *inlet, struct list *items)
{
    pthread_mutex_lock(&inlet->lock);
    list_splice(&inlet->items, items);
    inlet->filled = true;
    pthread_mutex_unlock(&inlet->lock);
    pthread_cond_signal(&inlet->changed);
}

void inlet_close(struct inlet *inlet)
{
    pthread_mutex_lock(&inlet->lock);
    inlet->closed = true;
    pthread_mutex_unlock(&inlet->lock);
    pthread_cond_signal(&inlet->changed);
}

bool inlet_take(struct inlet *inlet, struct list *items)
{
    if (inlet->may_spin)
        for (uint64_t until = clock_ns() + SPIN_NS; !inlet->filled && clock_ns() < until;)
            spin_pause();

    pthread_mutex_lock(&inlet->lock);
    while (!inlet->filled && !inlet->closed)
        pthread_cond_wait(&inlet->changed, &inlet->lock);
    list_splice(items, &inlet->items);
    inlet->filled = false;
    pthread_mutex_unlock(&inlet->lock);
    return !list_empty(items);
}
