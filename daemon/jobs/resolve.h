/* From a request to a planned job: finding its buffers and regions, and taking its data. */
#pragma once

#include "daemon/jobs/job.h"

/* On failure too, the job holds whatever was taken so far, and as much as could be found for the log. */
int job_resolve(struct job *job, const struct job_request *request, struct error *err);
