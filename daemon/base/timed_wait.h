/* Waiting on a condition variable until a time of clock_ns(). */
#pragma once

#include "protocol/clock.h"

#include <pthread.h>
#include <stdbool.h>

static inline struct timespec timespec_of_ns(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S)};
}

/* False once the deadline has passed. */
static inline bool wait_before(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns)
{
    struct timespec deadline = timespec_of_ns(deadline_ns);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline) == 0;
}
