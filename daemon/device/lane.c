#include "daemon/device/lane.h"

#include "daemon/base/inlet.h"
#include "kernels/runtime/workers.h"

#include <stdlib.h>

struct lane {
    struct stream *stream;
    struct mailbox *mailbox;
    pthread_t thread;
    struct inlet inlet;
};

/* Runs the first work, along with any others that can share its launch. */
static void lane_run_some(struct lane *lane, struct list *works)
{
    struct device *device = lane->stream->device;
    struct work *first = list_pop(works, struct work, letter.link);
    struct list done;
    list_init(&done);
    list_append(&done, &first->letter.link);

    if (!work_is_scalar(first) || !device->ops->run_scalars) {
        work_execute(first, lane->stream);
    } else {
        struct work *batch[MAX_BATCH] = {first};
        size_t count = 1;
        list_for_each_safe(struct work, work, works, letter.link) {
            if (count < MAX_BATCH && work_is_scalar(work) && work->steps[0].op == first->steps[0].op) {
                list_remove(&work->letter.link);
                list_append(&done, &work->letter.link);
                batch[count++] = work;
            }
        }
        work_execute_scalars(batch, count, lane->stream);
    }
    /* Seldom, since the loop reads that cache line for every job. */
    if (lane->stream->express && first->started_ns > device->small_job_ns + NS_PER_MS)
        device->small_job_ns = first->started_ns;
    mailbox_post(lane->mailbox, &done);
}

static void *lane_main(void *argument)
{
    struct lane *lane = argument;
    pthread_setname_np(pthread_self(), lane->stream->express ? "express" : "stream");
    struct list works;
    list_init(&works);
    while (inlet_take(&lane->inlet, &works))
        while (!list_empty(&works))
            lane_run_some(lane, &works);
    return NULL;
}

struct lane *lane_start(struct device *device, bool express, struct mailbox *mailbox, struct error *err)
{
    struct lane *lane = malloc(sizeof *lane);
    if (!lane) {
        (void)error_host_memory(err);
        return NULL;
    }
    *lane = (struct lane){.stream = device->ops->stream_open(device, express, err), .mailbox = mailbox};
    /* On the CPU, a polling stream would take a core from the others' jobs. */
    bool worth_spinning = express || device->target.backend == BACKEND_CUDA;
    inlet_init(&lane->inlet, worth_spinning && workers_available() >= MIN_CORES_TO_SPIN);
    if (lane->stream && pthread_create(&lane->thread, NULL, lane_main, lane) == 0)
        return lane;

    if (lane->stream) {
        error_format(err, ERR_INTERNAL, "cannot start a stream's thread");
        device->ops->stream_close(lane->stream);
    }
    free(lane);
    return NULL;
}

void lane_stop(struct lane *lane)
{
    inlet_close(&lane->inlet);
    pthread_join(lane->thread, NULL);
    lane->stream->device->ops->stream_close(lane->stream);
    free(lane);
}

void lane_submit(struct lane *lane, struct list *works)
{
    inlet_put(&lane->inlet, works);
}

bool lane_is_stuck(const struct lane *lane, uint64_t now_ns)
{
    uint64_t overdue_ns = lane->stream->overdue_ns;
    return overdue_ns != 0 && now_ns > overdue_ns;
}
