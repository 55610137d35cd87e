/* Getting the caller's arrays to the daemon without the socket. */
#pragma once

#include "client/lib/job.h"
#include "client/lib/link.h"

/* Turns the memory in `places` into regions: shared memory as it is, and large arrays by copying them to a
 * staging block. What is left goes inline. `*staging` is that block, marked busy, or NULL. */
int gj_share_places(struct gpujob *gpu, struct places *places, uint64_t deadline, struct block **staging,
                    struct gpujob_error *err);
