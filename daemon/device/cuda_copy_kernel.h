/* A copy made by a kernel, which obeys stream priority as the copy engines do not. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Both blocks are aligned to 16 bytes, and are device or mapped host memory. */
cudaError_t copy_kernel_launch(void *to, const void *from, size_t bytes, cudaStream_t stream);

/* Fails if this build has no code for the current GPU. */
cudaError_t copy_kernel_probe(void);

#ifdef __cplusplus
}
#endif
