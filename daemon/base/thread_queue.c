#include "daemon/base/thread_queue.h"

#include "daemon/base/basics.h"
#include "daemon/base/timed_wait.h"

#define FIRST_CHORE_NS (3 * NS_PER_S)
#define IDLE_CHORE_NS (60 * NS_PER_S)

void thread_queue_init(struct thread_queue *queue, bool may_spin)
{
    *queue =
        (struct thread_queue){.lock = BRIEF_MUTEX, .changed = PTHREAD_COND_INITIALIZER, .may_spin = may_spin};
    list_init(&queue->items);
}

void thread_queue_put(struct thread_queue *queue, struct list *items)
{
    pthread_mutex_lock(&queue->lock);
    list_splice(&queue->items, items);
    queue->filled = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->changed);
}

void thread_queue_close(struct thread_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->changed);
}

bool thread_queue_take(struct thread_queue *queue, struct list *items)
{
    if (queue->may_spin && queue->was_busy)
        for (uint64_t until = clock_ns() + SPIN_NS; !queue->filled && clock_ns() < until;)
            spin_pause();

    pthread_mutex_lock(&queue->lock);
    if (!queue->filled) {
        uint64_t until = clock_ns() + (queue->was_busy ? FIRST_CHORE_NS : IDLE_CHORE_NS);
        while (!queue->filled && !queue->closed && wait_before(&queue->changed, &queue->lock, until))
            continue;
    }
    queue->was_busy = queue->filled;
    bool goes_on = queue->filled || !queue->closed;
    list_splice(items, &queue->items);
    queue->filled = false;
    pthread_mutex_unlock(&queue->lock);
    return goes_on;
}
