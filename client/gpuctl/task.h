/* One input's way through: decode, plan, run, encode. */
#pragma once

#include "client/gpuctl/area.h"
#include "client/gpuctl/progress.h"
#include "client/gpuctl/sequence.h"
#include "client/gpuctl/source.h"

/* What the threads of a batch share. */
struct workload {
    const struct order *order;
    const struct items *items;
    struct read_options read;
    struct source with[MAX_INPUTS - 1];
    struct area with_areas[MAX_INPUTS - 1];
    int stream; /* where results that are not files go */
    struct sequence sequence;
};

/* A thread's own. */
struct worker {
    struct workload *workload;
    struct gpujob *gpu;
    struct area samples; /* the decoded input, then the result if it fits */
    struct area result;
    uint64_t stage_ns[STAGE_COUNT];
};

/* Runs the item's job and delivers the result. Returns an exit status, having reported any failure. */
int task_run(struct worker *worker, struct item *item);

/* Finds item->output and runs nothing. It stays NULL, silently, if there will be no file. */
void task_rehearse(struct worker *worker, struct item *item);

/* Reports why `input` failed, naming `subject`, with commands that might work. Returns the exit status. */
int task_report_failure(const struct order *order, const char *input, const char *subject,
                        const struct decoded *decoded, const struct error *err);
