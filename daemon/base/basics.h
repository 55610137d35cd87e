/* Small things that every part of the daemon uses. */
#pragma once

#include "daemon/base/inherited.h"
#include "protocol/clock.h"
#include "protocol/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/param.h> /* MIN and MAX */

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define log_line(format, ...) fprintf(stderr, "gpujobd: " format "\n", ##__VA_ARGS__)

#define error_host_memory(err)                                                                               \
    error_set(err, ERR_NO_MEMORY, "the daemon is out of host memory%s", inherited_blame(ENOMEM))

/* How long a thread that has just had work polls for more before it sleeps. Waking costs tens of
 * microseconds, which is more than a small job. */
#define SPIN_NS (200 * NS_PER_US)

/* With fewer cores, a polling thread takes its time from the clients that it waits for. */
enum { MIN_CORES_TO_SPIN = 6 };

static inline void spin_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* For locks held a few instructions at a time: a waiter spins before it sleeps. */
#define BRIEF_MUTEX ((pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP)

/* The machine's RAM, or the control group's limit if that is less. */
uint64_t host_memory_bytes(void);
