/* From a request's params to a planned job. */
#pragma once

#include "daemon/jobs/job.h"

/* What a request asks for that only a real job acts on. */
struct job_options {
    struct registry_entry buffer_key; /* of the output; empty for a new id */
    bool has_deadline;
    double deadline_ms;
};

/* Checks everything and plans the steps. On failure too, the job holds whatever was taken so far, and as much
 * as could be read for the log. */
int job_decode(struct job *job, struct request *request, struct job_options *options, struct error *err);
