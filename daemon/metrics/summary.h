/* Totals and percentiles of logged jobs by ops and user: the result of `stats`. */
#pragma once

#include "protocol/text.h"

#include <msgpack.h>

struct summary;

struct summary_job {
    struct text ops;
    uint32_t uid;
    bool failed;
    uint64_t bytes;
    double busy_us; /* copying and running */
    double total_us;
};

/* NULL if out of memory. */
struct summary *summary_create(void);
void summary_destroy(struct summary *summary);

/* Both are false if out of memory. */
bool summary_add(struct summary *summary, const struct summary_job *job);
bool summary_merge(struct summary *summary, const struct summary *part);

/* Packs the groups, the busiest first. Nothing may be added afterwards. */
void summary_pack(struct summary *summary, msgpack_packer *packer);
