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
struct area {
    void *data;
    size_t size;
    bool has_fd;
    int fd;

    struct gpujob *attached_to; /* as `region`; or NULL */
    uint64_t region;
    bool is_sealed;

    bool has_toucher; /* a thread that brings the pages in ahead of their use */
    pthread_t toucher;
    atomic_bool is_ending;
};

/* Returns at least `bytes` of memory, or NULL with `err` filled. What it held is lost if it must grow. */
void *area_reserve(struct area *area, size_t bytes, struct error *err);

struct sample_allocator area_allocator(struct area *area);

/* Readies area->region for one more job. False if the memory must be sent instead. */
bool area_share(struct area *area, struct gpujob *gpu);

/* Drops the region, which a restart of the daemon may have taken away. */
void area_detach(struct area *area);

/* Leaves the region to go with its connection, so that the daemon has the work of freeing the pages. */
void area_release(struct area *area);
