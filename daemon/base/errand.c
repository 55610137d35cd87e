#include "daemon/base/errand.h"

#include "daemon/base/basics.h"
#include "daemon/base/heap.h"
#include "daemon/base/stock.h"
#include "daemon/base/timed_wait.h"

#include <stdlib.h>

#define THREAD_LINGER_NS (10 * NS_PER_S)
#define SLOW_FREE_BYTES (4 * MIB)

/* Shared by all queues. It is static because its threads are detached, and may outlive everything else. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t added;
    struct list errands;
    unsigned untaken, idle_threads;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, {&pool.errands, &pool.errands}, 0, 0};

static void errand_perform(struct errand *errand)
{
    errand->run(errand);
    struct list finished;
    list_init(&finished);
    list_append(&finished, &errand->letter.link);
    mailbox_post(errand->queue->mailbox, &finished);
}

/* NULL once the thread has been idle for long enough to end. */
static struct errand *pool_take(void)
{
    uint64_t until_ns = clock_ns() + THREAD_LINGER_NS;
    pthread_mutex_lock(&pool.lock);
    pool.idle_threads++;
    while (pool.untaken == 0 && wait_before(&pool.added, &pool.lock, until_ns))
        continue;
    pool.idle_threads--;
    struct errand *errand = list_pop(&pool.errands, struct errand, letter.link);
    pool.untaken -= errand != NULL;
    pthread_mutex_unlock(&pool.lock);
    return errand;
}

static void *thread_main(void *first)
{
    pthread_setname_np(pthread_self(), "errand");
    for (struct errand *errand = first; errand; errand = pool_take()) {
        errand_perform(errand);
        heap_trim_own_arena();
    }
    heap_trim_own_arena();
    return NULL;
}

static void pool_give(struct errand *errand)
{
    pthread_mutex_lock(&pool.lock);
    bool thread_waits = pool.idle_threads > pool.untaken;
    if (thread_waits) {
        list_append(&pool.errands, &errand->letter.link);
        pool.untaken++;
    }
    pthread_mutex_unlock(&pool.lock);

    pthread_t thread;
    if (thread_waits)
        pthread_cond_signal(&pool.added);
    else if (pthread_create(&thread, NULL, thread_main, errand) == 0)
        pthread_detach(thread);
    else
        errand_perform(errand); /* With no thread to be had, a stall beats a leak or a lost reply. */
}

static void queue_advance(struct errand_queue *queue)
{
    struct errand *errand;
    while (queue->running < queue->limit &&
           (errand = list_pop(&queue->waiting, struct errand, letter.link))) {
        queue->running++;
        pool_give(errand);
    }
}

static void errand_returned(struct letter *letter)
{
    struct errand *errand = container_of(letter, struct errand, letter);
    struct errand_queue *queue = errand->queue;
    errand->done(errand);
    queue->running--;
    queue_advance(queue);
}

void errand_queue_init(struct errand_queue *queue, struct mailbox *mailbox, unsigned limit)
{
    *queue = (struct errand_queue){.mailbox = mailbox, .limit = limit};
    list_init(&queue->waiting);
}

void errand_start(struct errand *errand, struct errand_queue *queue, void (*run)(struct errand *),
                  void (*done)(struct errand *))
{
    *errand = (struct errand){.letter.deliver = errand_returned, .queue = queue, .run = run, .done = done};
    list_append(&queue->waiting, &errand->letter.link);
    queue_advance(queue);
}

struct freeing {
    struct errand errand;
    void (*dispose)(void *memory);
    void *memory;
};

static void freeing_run(struct errand *errand)
{
    struct freeing *freeing = container_of(errand, struct freeing, errand);
    freeing->dispose(freeing->memory);
}

static void freeing_done(struct errand *errand)
{
    free(container_of(errand, struct freeing, errand));
}

void errand_dispose(struct errand_queue *queue, void (*dispose)(void *memory), void *memory)
{
    struct freeing *freeing = malloc(sizeof *freeing);
    if (!freeing) {
        dispose(memory);
        return;
    }
    *freeing = (struct freeing){.dispose = dispose, .memory = memory};
    errand_start(&freeing->errand, queue, freeing_run, freeing_done);
}

void errand_free(struct errand_queue *queue, void *memory, size_t bytes)
{
    if (bytes >= SLOW_FREE_BYTES)
        errand_dispose(queue, free, memory);
    else
        stock_give(memory, bytes);
}
