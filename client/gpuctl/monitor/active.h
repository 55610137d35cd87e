/* The jobs that are running or queued, as the daemon's `active` gives them. */
#pragma once

#include "client/gpuctl/monitor/show.h"

/* Asks for up to `limit` jobs, of any user that the caller may see if `uid` is negative. As gpujob_call. */
int active_ask(struct gpujob *gpu, int64_t uid, uint64_t limit, struct gpujob_reply **reply,
               struct gpujob_error *cause);

/* Prints `heading` and a table of the jobs, or nothing if there are none. */
void active_print(FILE *out, const char *heading, const struct gpujob_value *const *jobs, size_t count);

/* The same, for the first `most` of a list that are running and at least `age_us` old. Returns how many. */
size_t active_print_running(FILE *out, const char *heading, const struct gpujob_value *list, uint64_t age_us,
                            size_t most);
