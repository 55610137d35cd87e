/* A job as a stream sees it: upload, steps, download. A long one does a part each time that it has a stream.
 */
#pragma once

#include "daemon/base/mailbox.h"
#include "daemon/device/input.h"
#include "daemon/device/launches.h"

enum work_output {
    OUTPUT_SPAN, /* written to `host` */
    OUTPUT_HEAP, /* left in `host.memory`, which may be given beforehand; a rank-0 one is only in `value` */
    OUTPUT_KEPT, /* left on the device, in `kept` */
};

struct work {
    struct letter letter; /* posted to the loop when it leaves its stream */

    /* What a stream writes for every job is together, since each cache line costs the loop a miss. */
    stop_reason stop;
    uint64_t busy_ns, left_ns, cost_done; /* of its last time on a stream */
    uint64_t started_ns, upload_ns, run_ns, download_ns;
    void *kept;     /* may be given beforehand */
    uint64_t value; /* the bytes of a rank-0 result */

    struct input inputs[MAX_INPUTS];
    size_t input_count;
    const struct graph *graph;
    struct array_type result; /* a bounded one gets its true size, and bytes_out with it, once it is made */
    enum work_output output;
    struct host_span host;
    int (*check_room)(struct work *work, struct error *err); /* for the result; it sets `host` */

    /* Set by work_measure. */
    uint64_t arena_bytes, kept_bytes, bytes_in, bytes_out;
    uint64_t memory_bytes; /* all that it needs while it runs */
    uint64_t cost;         /* of the steps and copies, in the units of step.cost */
    bool uses_file;
    bool small;         /* fit for the express stream */
    bool is_long;       /* its steps take more than one slice, or it waits for the host between them */
    bool cost_is_rough; /* cost_done is the better measure */

    /* How far it has come. While it is paused it keeps its memory, and wants a stream again. */
    bool paused;
    struct batch *awaited_batch; /* if it has paused until the host has decoded that one's files */
    char *arena;
    struct launches launches; /* of the graph's steps; the items are there only while it has a stream */

    struct error error;
};

/* What a stream touches of a work that succeeds. */
#define WORK_USUAL_BYTES offsetof(struct work, error.message)

void work_measure(struct work *work, const struct device *device);

/* For the loop. False if the work has begun to write its output, or is stopping already. Otherwise it will
 * end as `cancelled`, with this message, having written nothing. */
static inline bool work_stop(struct work *work, const char *reason)
{
    return atomic_compare_exchange_strong(&work->stop, &(const char *){NULL}, reason);
}

/* The rest are for a stream's thread. */

/* Blocks until the work has ended, with the outcome in it, or has paused. */
void work_execute(struct work *work, struct stream *stream);

/* Takes the true size of a bounded result, which a step has left at work_size_address. */
int work_settle_size(struct work *work, uint64_t size, struct error *err);

static inline char *work_size_address(const struct work *work, char *arena)
{
    return arena + graph_bounded_step(work->graph)->scratch_offset;
}

/* From here on the work cannot be stopped, and `host` is where its bytes_out go. Fails if it has been
 * stopped. */
int work_begin_output(struct work *work, struct error *err);
