/* Whether a job's memory can be had. A job reserves its whole peak at once, under the daemon's limit and
 * under its user's. */
#pragma once

#include "protocol/error.h"

#include <stdint.h>

struct job;

/* The job that room is kept for under one limit. Others pass it only with memory that it will not need. */
struct memory_waiter {
    struct job *job;
    uint64_t since_start; /* how many jobs had started when it began to wait */
    uint64_t help_round;  /* the last round of dispatching that found a queued job that will free memory */
};

enum admission { ADMIT_NOW, ADMIT_LATER, ADMIT_AFTER_OTHERS, ADMIT_NEVER };

/* Fails with too_large if the job could not run even alone. */
int admission_check_size(const struct job *job, struct error *err);

/* May make the job a waiter. ADMIT_AFTER_OTHERS is where freed buffers that queued jobs use are in the way.
 * ADMIT_NEVER fills `err`: buffers hold the memory, not running jobs. */
enum admission admission_judge(struct job *job, struct error *err);

/* No more room is kept for the job. */
void admission_forget(const struct job *job);
