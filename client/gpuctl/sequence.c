#include "client/gpuctl/sequence.h"

#include "protocol/clock.h"

void sequence_init(struct sequence *sequence, struct item **items, size_t count)
{
    *sequence = (struct sequence){.items = items, .count = count};
    pthread_mutex_init(&sequence->lock, NULL);
    pthread_cond_init(&sequence->changed, NULL);
    for (size_t i = 0; i < count; i++)
        items[i]->done = false;
}

void sequence_release(struct sequence *sequence)
{
    pthread_cond_destroy(&sequence->changed);
    pthread_mutex_destroy(&sequence->lock);
}

static bool is_drained(const struct sequence *sequence)
{
    return sequence->halted || sequence->taken == sequence->count;
}

struct item *sequence_take(struct sequence *sequence)
{
    pthread_mutex_lock(&sequence->lock);
    struct item *item = is_drained(sequence) ? NULL : sequence->items[sequence->taken++];
    pthread_mutex_unlock(&sequence->lock);
    return item;
}

void sequence_await_turn(struct sequence *sequence, const struct item *item)
{
    pthread_mutex_lock(&sequence->lock);
    while (sequence->items[sequence->printed] != item)
        pthread_cond_wait(&sequence->changed, &sequence->lock);
    pthread_mutex_unlock(&sequence->lock);
}

void sequence_finish(struct sequence *sequence, struct item *item, bool halt)
{
    pthread_mutex_lock(&sequence->lock);
    item->done = true;
    sequence->finished++;
    sequence->halted |= halt;
    for (; sequence->printed < sequence->count && sequence->items[sequence->printed]->done;
         sequence->printed++)
        if (sequence->items[sequence->printed]->line)
            print_line(sequence->items[sequence->printed]->line);
    pthread_cond_broadcast(&sequence->changed);
    pthread_mutex_unlock(&sequence->lock);
}

bool sequence_await_end(struct sequence *sequence, unsigned timeout_ms, size_t *finished)
{
    uint64_t until_ns = clock_ns() + timeout_ms * NS_PER_MS;
    struct timespec until = {(time_t)(until_ns / NS_PER_S), (long)(until_ns % NS_PER_S)};
    pthread_mutex_lock(&sequence->lock);
    bool ended;
    while (!(ended = is_drained(sequence) && sequence->finished == sequence->taken) &&
           pthread_cond_clockwait(&sequence->changed, &sequence->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    *finished = sequence->finished;
    pthread_mutex_unlock(&sequence->lock);
    return ended;
}
