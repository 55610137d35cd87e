#pragma once

#include "client/gpujob.h"
#include "client/lib/bytes.h"

enum { PARAMS_MAX_DEPTH = 10 }; /* a list of steps, a step, and a kernel of the highest rank */

/* A zeroed one is an empty map. */
struct gpujob_params {
    struct bytes packed; /* the pairs, without the map's header */
    uint32_t pairs;
    int depth;
    struct container {
        size_t count_at; /* where in `packed` its header keeps the count */
        uint32_t count;
        bool is_list;
    } open[PARAMS_MAX_DEPTH];
    const char *mistake; /* the first one */
};

/* Fails with what went wrong while they were built. */
int gj_params_check(const struct gpujob_params *params, struct error *err);

/* Writes them as a map, whose header counts `more_pairs` that the caller goes on to write. */
void gj_params_pack(struct bytes *out, const struct gpujob_params *params, size_t more_pairs);
