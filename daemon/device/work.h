/* A job as a stream sees it: upload, steps, download. A long one does a part each time that it has a stream.
 */
#pragma once

#include "daemon/base/mailbox.h"
#include "daemon/device/device.h"
#include "kernels/graph/graph.h"

struct work_input {
    uint64_t bytes;
    bool resident;
    const void *memory;    /* if resident; set by the time that the work starts */
    struct host_span host; /* if not */
};

enum work_output {
    OUTPUT_SPAN, /* written to `host` */
    OUTPUT_HEAP, /* left in `host.memory`, from malloc; a rank-0 one is only in `value` */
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
    struct error error;

    struct work_input inputs[MAX_INPUTS];
    size_t input_count;
    const struct graph *graph;
    struct array_type result;
    enum work_output output;
    struct host_span host;

    /* Set by work_measure. */
    uint64_t kept_bytes, bytes_in, bytes_out;
    uint64_t cost; /* of the steps and copies, in the units of step.cost */
    bool uses_file;
    bool small;   /* fit for the express stream */
    bool is_long; /* its steps take more than one slice */

    /* How far it has come. While it is paused it keeps its memory, and wants a stream again. */
    bool paused;
    char *arena;
    _Atomic size_t next_step;
    uint32_t next_slice;
};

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

/* Fills in the address of each of the graph's values. */
void work_place_values(const struct work *work, char *arena, const void **values);

/* From here on the work cannot be stopped, and `host` is where its bytes_out go. Fails if it has been
 * stopped. */
int work_begin_output(struct work *work, struct error *err);
