/* Hands queued jobs to streams. The queues live here, with little in flight on the device, because only here
 * can a job still be overtaken or cancelled. */
#pragma once

#include "daemon/device/stream_thread.h"
#include "daemon/jobs/job.h"

struct stream_slot {
    struct stream_thread *thread;
    uint64_t jobs, busy_ns;
};

struct scheduler {
    void (*ended)(struct job *job);              /* takes back a job that has run, or never can */
    struct stream_slot streams[MAX_STREAMS + 1]; /* the express stream is the last of them */
    unsigned stream_count;
    unsigned idle_streams[MAX_STREAMS], idle_count; /* a stack: the last to finish may still be awake */
    unsigned express_load;
    unsigned running_file_jobs;

    struct list running;
    struct list stopping; /* paused jobs that need a stream only to give back their memory */
    struct list deferred;
    bool memory_is_freed; /* or a queued job has gone, since the deferred ones were judged */
    uint64_t running_count, starts;
    double clocks[CLASS_COUNT];
    struct memory_waiter memory_waiter;

    bool awake; /* something has changed since the last dispatch */
    uint64_t round;
    uv_timer_t retry;
};

int scheduler_start(struct engine *engine, unsigned streams, void (*ended)(struct job *), struct error *err);
/* Once no job is running. */
void scheduler_stop(struct scheduler *scheduler);

void scheduler_enqueue(struct job *job);
/* Takes a job that has not started from wherever it waits. */
void scheduler_withdraw(struct job *job);
/* As job_cancel, for a running job. */
bool scheduler_stop_job(struct job *job, const char *reason);

/* Something that a queued job may be waiting for has come free. */
static inline void scheduler_wake(struct scheduler *scheduler)
{
    scheduler->awake = true;
}

/* Starts whatever can start. Called once a turn of the loop, so that small jobs go in batches. */
void scheduler_dispatch(struct engine *engine);

bool scheduler_is_stuck(const struct scheduler *scheduler);

/* Adds to the busy times what the jobs now on streams have used so far. */
void scheduler_count_running(struct scheduler *scheduler);
