/* The driver's calls for kernels made at run time, which the runtime library wraps only from CUDA 12.8. They
 * use the calling thread's context, and their codes are numbered as the runtime's are. */
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#define FOR_EACH_DRIVER_FUNCTION(X)                                                                          \
    X(LibraryLoadData) X(LibraryGetKernel) X(LibraryUnload) X(KernelGetFunction) X(LaunchKernel)

struct driver {
#define POINTER(name) __typeof__(cu##name) *name;
    FOR_EACH_DRIVER_FUNCTION(POINTER)
#undef POINTER
};

/* NULL if no driver has them. Any thread may call. */
const struct driver *driver_get(void);
