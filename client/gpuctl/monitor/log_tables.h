/* What the job log's two methods give, as tables on stdout. */
#pragma once

#include "client/gpuctl/monitor/show.h"

void log_print_jobs(const struct gpujob_value *const *rows, size_t count);

/* The first `most` groups of a reply to `stats`. */
void log_print_groups(const struct gpujob_value *groups, size_t most);
