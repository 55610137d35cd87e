#include "client/gpuctl/batch/work_queue.h"

#include "protocol/clock.h"

void work_queue_init(struct work_queue *queue, struct item **items, size_t count)
{
    *queue = (struct work_queue){.items = items, .count = count};
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    for (size_t i = 0; i < count; i++)
        items[i]->done = false;
}

void work_queue_release(struct work_queue *queue)
{
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
}

static bool is_drained(const struct work_queue *queue)
{
    return queue->halted || queue->taken == queue->count;
}

struct item *work_queue_take(struct work_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct item *item = is_drained(queue) ? NULL : queue->items[queue->taken++];
    pthread_mutex_unlock(&queue->lock);
    return item;
}

void work_queue_await_earlier(struct work_queue *queue, const struct item *item)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->items[queue->printed] != item)
        pthread_cond_wait(&queue->changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
}

void work_queue_finish(struct work_queue *queue, struct item *item, bool halt)
{
    pthread_mutex_lock(&queue->lock);
    item->done = true;
    queue->finished++;
    queue->halted |= halt;
    for (; queue->printed < queue->count && queue->items[queue->printed]->done; queue->printed++)
        if (queue->items[queue->printed]->line)
            print_line(queue->items[queue->printed]->line);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

bool work_queue_await_end(struct work_queue *queue, unsigned timeout_ms, size_t *finished)
{
    uint64_t until_ns = clock_ns() + timeout_ms * NS_PER_MS;
    struct timespec until = {(time_t)(until_ns / NS_PER_S), (long)(until_ns % NS_PER_S)};
    pthread_mutex_lock(&queue->lock);
    bool ended;
    while (!(ended = is_drained(queue) && queue->finished == queue->taken) &&
           pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    *finished = queue->finished;
    pthread_mutex_unlock(&queue->lock);
    return ended;
}
