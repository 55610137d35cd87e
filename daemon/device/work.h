/* A job as a stream sees it: upload, steps, download. */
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
    struct letter letter; /* posted to the loop when it is done */

    struct work_input inputs[MAX_INPUTS];
    size_t input_count;
    const struct graph *graph;
    struct array_type result;
    enum work_output output;
    struct host_span host;
    atomic_bool abandoned;

    /* Set by work_measure. */
    uint64_t kept_bytes;
    uint64_t bytes_in, bytes_out;
    uint64_t cost; /* of the steps and copies, in the units of step.cost */
    bool uses_file;
    bool small; /* fit for the express stream */

    /* The outcome. */
    struct error error;
    void *kept;
    uint64_t value; /* the bytes of a rank-0 result */
    uint64_t started_ns, upload_ns, run_ns, download_ns;
    uint64_t busy_ns; /* of the stream */
};

void work_measure(struct work *work, const struct device *device);

/* These block the stream's thread, and leave the outcome in the work. */

void work_execute(struct work *work, struct stream *stream);

/* Whether it is one batchable step from a buffer to a value on the host, which can share a launch. */
bool work_is_scalar(const struct work *work);
/* Up to MAX_BATCH such works, of one op. */
void work_execute_scalars(struct work *const *works, size_t count, struct stream *stream);
