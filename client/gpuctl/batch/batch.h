/* Runs a submission's jobs. Each thread has a connection and memory of its own and takes one input at a time
 * from decoding to encoding, so the stages of different inputs overlap and memory depends only on the
 * threads. */
#pragma once

#include "client/gpuctl/batch/submission.h"

/* Parses the submission's flags, runs its jobs and returns the exit status. The first thread borrows `gpu`.
 */
int batch_run(struct submission *submission, struct gpujob *gpu);
