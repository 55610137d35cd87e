/* A copy made by a kernel, which obeys stream priority as the copy engines do not. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Both blocks are device or mapped host memory, at any alignment, and do not overlap. */
cudaError_t copy_kernel_launch(void *to, const void *from, size_t bytes, cudaStream_t stream);

enum { MAX_LISTED_COPIES = 64 };

struct copy_list {
    unsigned count;
    struct listed_copy {
        void *to;
        const void *from; /* NULL for zeros */
        size_t bytes;
    } copies[MAX_LISTED_COPIES]; /* as above */
    /* If not 0, a copy's `bytes` are only a bound. The copy before it is of a uint64_t, which says how many
     * elements of this size there are. */
    uint8_t element_bytes[MAX_LISTED_COPIES];
};

/* Times a round of small jobs, on the device. cudaFree frees it. */
struct round_clock;
cudaError_t round_clock_create(struct round_clock **clock, cudaStream_t stream);

/* Makes a list of copies. A round's first and last launches have its `clock`, and the last a `stamp`, in
 * mapped host memory: once the host can see the copies, that becomes 1 + the nanoseconds between the two. */
cudaError_t copy_list_launch(const struct copy_list *list, struct round_clock *clock, uint64_t *stamp,
                             cudaStream_t stream);

/* Fails if this build has no code for the current GPU. */
cudaError_t copy_kernel_probe(void);

#ifdef __cplusplus
}
#endif
