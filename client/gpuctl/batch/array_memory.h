/* Memory for one array at a time, kept from file to file: fresh pages cost nearly as much as decoding into
 * them. A large one is a memfd, which the daemon can reach. */
#pragma once

#include "client/gpuctl/formats/formats.h"
#include "client/gpujob.h"

#include <pthread.h>
#include <stdatomic.h>

/* Up to here, an array goes through the socket sooner than a file is attached. */
enum { SMALL_ARRAY_BYTES = 64 << 10 };

/* Starts zeroed. */
struct array_memory {
    void *data;
    size_t size;
    bool has_fd;
    int fd;

    struct gpujob *attached_to; /* as `region`; or NULL */
    uint64_t region;
    bool is_sealed;

    bool has_prefault_thread; /* a thread that brings the pages in ahead of their use */
    pthread_t prefault_thread;
    atomic_bool is_ending;
};

/* Returns at least `bytes` of memory, or NULL with `err` filled. What it held is lost if it must grow. */
void *array_memory_reserve(struct array_memory *memory, size_t bytes, struct error *err);

struct sample_allocator array_memory_allocator(struct array_memory *memory);

/* Readies memory->region for one more job. False if the memory must be sent instead. */
bool array_memory_share(struct array_memory *memory, struct gpujob *gpu);

/* Drops the region, which a restart of the daemon may have taken away. */
void array_memory_detach(struct array_memory *memory);

/* Leaves the region to go with its connection, so that the daemon has the work of freeing the pages. */
void array_memory_release(struct array_memory *memory);
