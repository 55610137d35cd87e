#include "daemon/device/stream_thread.h"

#include "daemon/base/heap.h"
#include "daemon/base/prefetch.h"
#include "daemon/base/thread_queue.h"
#include "kernels/runtime/workers.h"

#include <stdlib.h>

struct stream_thread {
    struct stream *stream;
    struct mailbox *mailbox;
    pthread_t handle;
    struct thread_queue queue;
};

/* Runs the first work, along with any after it that can share a round. */
static void thread_run_some(struct stream_thread *thread, struct list *works)
{
    struct device *device = thread->stream->device;
    struct work *round[MAX_BATCH], *first = container_of(works->next, struct work, letter.link);
    bool has_rounds = thread->stream->express && device->ops->run_round;
    size_t count = 0;
    list_for_each(struct work, work, works, letter.link) {
        prefetch_to_write(work, WORK_USUAL_BYTES);
        round[count++] = work;
        if (count == MAX_BATCH || !has_rounds)
            break;
    }
    if (has_rounds)
        count = device->ops->run_round(thread->stream, round, count);
    else
        work_execute(first, thread->stream);

    struct list done;
    list_init(&done);
    while (count-- > 0)
        list_append(&done, list_shift(works));
    /* Seldom, since the loop reads that cache line for every job. */
    if (thread->stream->express && first->started_ns > device->small_job_ns + NS_PER_MS)
        device->small_job_ns = first->started_ns;
    mailbox_post(thread->mailbox, &done);
}

static void *thread_main(void *argument)
{
    struct stream_thread *thread = argument;
    pthread_setname_np(pthread_self(), thread->stream->express ? "express" : "stream");
    struct list works;
    list_init(&works);
    while (thread_queue_take(&thread->queue, &works)) {
        while (!list_empty(&works))
            thread_run_some(thread, &works);
        heap_trim_own_arena();
    }
    return NULL;
}

struct stream_thread *stream_thread_start(struct device *device, bool express, struct mailbox *mailbox,
                                          struct error *err)
{
    struct stream_thread *thread = malloc(sizeof *thread);
    if (!thread) {
        (void)error_host_memory(err);
        return NULL;
    }
    *thread =
        (struct stream_thread){.stream = device->ops->stream_open(device, express, err), .mailbox = mailbox};
    /* On the CPU, a polling stream would take a core from the others' jobs. */
    bool worth_spinning = express || device->target.backend == BACKEND_CUDA;
    thread_queue_init(&thread->queue, worth_spinning && workers_available() >= MIN_CORES_TO_SPIN);
    if (thread->stream && pthread_create(&thread->handle, NULL, thread_main, thread) == 0)
        return thread;

    if (thread->stream) {
        error_format(err, ERR_INTERNAL, "cannot start a stream's thread");
        device->ops->stream_close(thread->stream);
    }
    free(thread);
    return NULL;
}

void stream_thread_stop(struct stream_thread *thread)
{
    thread_queue_close(&thread->queue);
    pthread_join(thread->handle, NULL);
    thread->stream->device->ops->stream_close(thread->stream);
    free(thread);
}

void stream_thread_submit(struct stream_thread *thread, struct list *works)
{
    thread_queue_put(&thread->queue, works);
}

bool stream_thread_is_stuck(const struct stream_thread *thread, uint64_t now_ns)
{
    uint64_t overdue_ns = thread->stream->overdue_ns;
    return overdue_ns != 0 && now_ns > overdue_ns;
}
