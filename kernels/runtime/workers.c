#include "kernels/runtime/workers.h"

#include "protocol/clock.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

/* One parallel_for, on its caller's stack. */
struct loop {
    struct loop *next;
    task_fn *run;
    void *context;
    size_t first, tasks;
    atomic_size_t next_task;
    unsigned slots_given, helpers_active;
    uint64_t helped_ns;
};

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t loop_added, helper_left;
    struct loop *loops; /* oldest first */
    bool stopping;
    unsigned thread_count;
    pthread_t threads[];
};

static _Thread_local uint64_t helped_ns; /* the CPU time that others have spent on this thread's loops */

uint64_t workers_spent_ns(void)
{
    return clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + helped_ns;
}

static void loop_drain(struct loop *loop, unsigned slot)
{
    for (size_t task; (task = atomic_fetch_add(&loop->next_task, 1)) < loop->tasks;)
        loop->run(loop->context, loop->first + task, slot);
}

static void *worker_main(void *argument)
{
    struct workers *workers = argument;
    pthread_mutex_lock(&workers->lock);
    while (!workers->stopping) {
        struct loop *loop = workers->loops;
        while (loop && (atomic_load(&loop->next_task) >= loop->tasks || loop->slots_given >= loop->tasks))
            loop = loop->next;
        if (!loop) {
            pthread_cond_wait(&workers->loop_added, &workers->lock);
            continue;
        }
        unsigned slot = loop->slots_given++;
        loop->helpers_active++;
        pthread_mutex_unlock(&workers->lock);
        uint64_t before_ns = workers_spent_ns();
        loop_drain(loop, slot);
        uint64_t spent_ns = workers_spent_ns() - before_ns;
        pthread_mutex_lock(&workers->lock);
        loop->helped_ns += spent_ns;
        if (--loop->helpers_active == 0)
            pthread_cond_broadcast(&workers->helper_left);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

void parallel_for_part(struct workers *workers, struct part part, task_fn *run, void *context)
{
    size_t tasks = part.count;
    if (!workers || workers->thread_count == 0 || tasks < 2) {
        for (size_t task = 0; task < tasks; task++)
            run(context, part.first + task, 0);
        return;
    }

    struct loop loop = {
        .run = run, .context = context, .first = part.first, .tasks = tasks, .slots_given = 1};
    pthread_mutex_lock(&workers->lock);
    struct loop **link = &workers->loops;
    while (*link)
        link = &(*link)->next;
    *link = &loop;
    pthread_mutex_unlock(&workers->lock);
    for (size_t woken = 0; woken < tasks - 1 && woken < workers->thread_count; woken++)
        pthread_cond_signal(&workers->loop_added);

    loop_drain(&loop, 0);

    pthread_mutex_lock(&workers->lock);
    while (loop.helpers_active > 0)
        pthread_cond_wait(&workers->helper_left, &workers->lock);
    for (link = &workers->loops; *link != &loop;)
        link = &(*link)->next;
    *link = loop.next;
    pthread_mutex_unlock(&workers->lock);
    helped_ns += loop.helped_ns;
}

void parallel_for(struct workers *workers, size_t tasks, task_fn *run, void *context)
{
    parallel_for_part(workers, (struct part){0, tasks}, run, context);
}

unsigned workers_available(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (unsigned)CPU_COUNT(&cores) : 1;
}

struct workers *workers_create(unsigned count)
{
    struct workers *workers = calloc(1, sizeof *workers + count * sizeof workers->threads[0]);
    if (!workers)
        return NULL;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->loop_added, NULL);
    pthread_cond_init(&workers->helper_left, NULL);
    for (; workers->thread_count + 1 < count; workers->thread_count++) {
        if (pthread_create(&workers->threads[workers->thread_count], NULL, worker_main, workers) != 0) {
            workers_destroy(workers);
            return NULL;
        }
    }
    return workers;
}

void workers_destroy(struct workers *workers)
{
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->loop_added);
    pthread_mutex_unlock(&workers->lock);
    for (unsigned i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);
    free(workers);
}

unsigned workers_count(const struct workers *workers)
{
    return workers ? workers->thread_count + 1 : 1;
}
