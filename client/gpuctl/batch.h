/* Runs an order's jobs. Each thread has a connection and memory of its own and takes one input at a time from
 * decoding to encoding, so the stages of different inputs overlap and memory depends only on the threads. */
#pragma once

#include "client/gpuctl/order.h"

/* Returns the exit status. The first thread borrows `gpu`. */
int batch_run(const struct order *order, struct gpujob *gpu);
