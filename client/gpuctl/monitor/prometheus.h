/* The daemon's status in Prometheus's text format. */
#pragma once

#include "client/gpuctl/monitor/show.h"

void prometheus_print(const struct gpujob_value *status);

/* The one metric that needs no status. */
void prometheus_print_up(bool answered);
