/* CUDA's errors as ours. For CUDA builds only. */
#pragma once

#include "protocol/error.h"

#include <cuda_runtime_api.h>

/* 0 for cudaSuccess. `what` is what was being done, such as "launching blur". Whether a failure has lost the
 * context is for the device to find out. */
static inline int cuda_check(cudaError_t status, const char *what, struct error *err)
{
    if (status == cudaSuccess)
        return 0;
    cudaGetLastError(); /* or this thread's next launch would report it again */
    if (status == cudaErrorMemoryAllocation)
        return error_set(err, ERR_NO_MEMORY,
                         "the GPU ran out of memory while %s; another program may hold it", what);
    return error_set(err, ERR_INTERNAL, "CUDA failed while %s: %s", what, cudaGetErrorString(status));
}
