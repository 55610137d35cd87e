/* The thread pool of the CPU launchers. */
#pragma once

#include "kernels/runtime/slice.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Compiles a hot loop for AVX2 as well, chosen at load time. Sanitizer runtimes start too late for that. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(GPUJOB_SANITIZED)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

struct workers;

/* No two tasks of one parallel_for run at once with the same `slot`, so it can index scratch memory. It is
 * below both workers_count and the number of tasks. */
typedef void task_fn(void *context, size_t task, unsigned slot);

/* The cores that this process may run on. */
unsigned workers_available(void);

/* `count` includes the caller of parallel_for. NULL on failure. */
struct workers *workers_create(unsigned count);
void workers_destroy(struct workers *workers);
unsigned workers_count(const struct workers *workers);

/* Runs tasks 0 to `tasks` - 1, started in that order, on the caller and on idle workers, and returns when all
 * are done. Many threads may call it at once. With NULL for `workers`, the caller runs them all. */
void parallel_for(struct workers *workers, size_t tasks, task_fn *run, void *context);
/* The same for a slice's part of the tasks. */
void parallel_for_part(struct workers *workers, struct part part, task_fn *run, void *context);

/* The CPU time of the calling thread so far, with that of the workers that ran its tasks. */
uint64_t workers_spent_ns(void);

#ifdef __cplusplus
}
#endif
