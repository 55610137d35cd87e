/* The kernels that are loaded on the GPU. Any thread may call. */
#pragma once

#include "kernels/expr/kernel.h"

/* Kernels that steps hold are never unloaded, so they can take the cache past this. */
enum { MEMORY_CACHE_KERNELS = 256 };

/* Each gives a reference to release, or NULL. The first never blocks. The second compiles and loads the
 * kernel or waits for the thread that does, and unloads those least recently used. */
struct cached_kernel *cached_kernel_find(const struct kernel_key *wanted);
struct cached_kernel *cached_kernel_make(const struct kernel_key *wanted, struct error *err);
void cached_kernel_release(struct cached_kernel *kernel);

/* For cuLaunchKernel. */
struct CUfunc_st *cached_kernel_function(const struct cached_kernel *kernel);
