/* One job in full: where its time went, what it waited for, and what ran meanwhile. */
#pragma once

#include "client/gpuctl/monitor/show.h"

/* With `json`, prints only its row of the log. Returns the exit status. */
int explain_job(struct gpujob *gpu, uint64_t id, bool json);
