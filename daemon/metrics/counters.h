/* Running totals and latency histograms for `status`. Loop thread only. */
#pragma once

#include "daemon/metrics/record.h"

struct counters;
struct msgpack_packer;

/* NULL if out of memory. */
struct counters *counters_create(void);
void counters_destroy(struct counters *counters);

void counters_add(struct counters *counters, const struct job_record *record);

/* The values of status.jobs and status.ops. */
void counters_pack_jobs(const struct counters *counters, uint64_t queued, uint64_t running,
                        struct msgpack_packer *packer);
void counters_pack_ops(const struct counters *counters, struct msgpack_packer *packer);
