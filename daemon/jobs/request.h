/* What a client asks of a job, as rpc/ has decoded it. All that it points to is borrowed. */
#pragma once

#include "daemon/jobs/fair_queue.h"
#include "daemon/jobs/registry.h"
#include "kernels/graph/graph.h"

enum job_method { METHOD_SUBMIT, METHOD_UPLOAD, METHOD_DOWNLOAD, METHOD_PLAN };
enum job_out { OUT_DATA, OUT_VALUES, OUT_BUFFER, OUT_REGION };

struct region_range {
    uint64_t region, offset;
};

struct source_request {
    enum { SOURCE_TYPE_ONLY, SOURCE_DATA, SOURCE_BUFFER, SOURCE_REGION } kind;
    struct array_type type; /* unless it is a buffer */
    struct text data;
    bool data_is_in_message;
    struct registry_entry buffer;
    struct region_range range;
};

struct output_request {
    bool given;
    enum job_out to;
    struct registry_entry buffer; /* empty for a new id */
    struct region_range range;
    uint64_t room;
};

/* The heap block that a large message has to itself. A job may take it, by setting `data` to NULL, instead of
 * copying the data in it. */
struct message_block {
    void *data;
    size_t bytes;
};

struct job_request {
    uint64_t id;
    enum job_method method;
    struct message_block *message;
    /* Why the request is refused, or NULL. What was decoded before that still goes to the log. */
    const struct error *refusal;

    struct text label; /* with NULL data for none */
    enum priority priority;
    bool has_deadline;
    double deadline_ms;

    struct source_request inputs[MAX_INPUTS];
    size_t input_count;
    struct output_request out;

    const struct step_request *steps; /* of a refused request, only each `op`, which may be NULL */
    size_t step_count;
    /* The steps as the client wrote them, for the log. Equal bytes mean equal steps. Empty if there are none,
     * or they are too long to keep. */
    struct text written_steps;
};
