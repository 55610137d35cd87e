/* The interface that the CUDA and CPU back ends share. Its calls block, so none is for the loop. */
#pragma once

#include "daemon/base/basics.h"
#include "daemon/device/span.h"
#include "kernels/op.h"

#include <stdatomic.h>

/* Pinning stalls every other launch while it lasts, so regions are pinned this much at a time. No copy may
 * cross from one piece to the next. */
#define PIN_PIECE_BYTES (4 * MIB)

/* The most that a job on the express stream may move each way, and use as working memory. */
#define EXPRESS_COPY_BYTES (1 * MIB)
#define EXPRESS_ARENA_BYTES (8 * MIB)

struct device {
    const struct device_ops *ops;
    struct target target;
    char name[256];
    char pci_bus_id[32];                 /* empty for the CPU */
    char uuid[48];                       /* likewise; as nvidia-smi writes it */
    bool can_import;                     /* clients' memory on the device */
    char gpu_unused[ERROR_MESSAGE_SIZE]; /* why this is the CPU, on a machine with a GPU; otherwise empty */
    uint64_t memory_bytes;
    uint64_t express_cost;   /* the most that a small job's steps may cost */
    uint64_t least_job_cost; /* what takes about as long as a small job that does nothing */
    uint64_t slice_cost;     /* about what one slice of a long job may cost */
    uint32_t slice_unit;     /* as in struct slice */
    uint64_t part_bytes;     /* about the most working memory that a part of a batch takes */
    atomic_bool contended;   /* a long job is to pause after each slice */
    uint64_t copy_cost;      /* of a byte to or from the host, in the units of step.cost */
    bool measures_cost;      /* steps are charged what they took, since their estimates are a GPU's */
    _Atomic uint64_t reserved_bytes;
    _Atomic uint64_t small_job_ns; /* when the last one started, to within a millisecond */
};

/* NULL while a job is wanted; then why it is not, or an empty string once it is too late to stop it. */
typedef _Atomic(const char *) stop_reason;

static inline int stop_check(const stop_reason *stop, struct error *err)
{
    const char *reason = *stop;
    return reason && *reason ? error_set(err, ERR_CANCELLED, "%s", reason) : 0;
}

/* Runs one job at a time, for one thread. */
struct stream {
    struct device *device;
    bool express;            /* has priority, and takes only small jobs */
    void *arena;             /* EXPRESS_ARENA_BYTES, if express */
    struct workers *copiers; /* its own, so that a hung file holds up no other stream */
    const stop_reason *stop; /* the running job's */
    uint64_t measured_cost;  /* of the last `start_steps`, if the device measures it */
    _Atomic uint64_t
        overdue_ns; /* when the device should long since have answered; 0 if nothing is awaited */
};

enum direction { TO_DEVICE, TO_HOST, DIRECTION_COUNT };

struct work;

/* A call on a stream returns when its work is done. After a failure, `settle` comes next. */
struct device_ops {
    struct stream *(*stream_open)(struct device *device, bool express, struct error *err);
    void (*stream_close)(struct stream *stream);

    /* `bytes` is a multiple of DEVICE_ALIGNMENT, above 0. Memory is released only once nothing uses it;
     * `stream` may then be NULL. */
    int (*allocate)(struct stream *stream, uint64_t bytes, void **memory, struct error *err);
    void (*release)(struct device *device, struct stream *stream, void *memory, uint64_t bytes);
    /* Gives unused memory back until at most `keep_bytes` are reserved. */
    void (*trim)(struct device *device, uint64_t keep_bytes);

    int (*transfer)(struct stream *stream, enum direction direction, void *memory,
                    const struct host_span *host, struct error *err);
    int (*duplicate)(struct stream *stream, void *to, const void *from, uint64_t bytes, struct error *err);

    /* Steps, or slices of them, in order. Those of a long job wait for a place among the few that the device
     * has at once. This or `await_steps` adds the device's time to `run_ns`. */
    int (*start_steps)(struct stream *stream, const struct launch_item *items, size_t count, bool is_long,
                       uint64_t *run_ns, struct error *err);

    /* The rest are NULL where the back end has no use for them. */

    /* With this, `start_steps` returns before its steps are done, and may be given more meanwhile. */
    int (*await_steps)(struct stream *stream, uint64_t *run_ns, struct error *err);
    /* Runs together as many small works as it can from the start of `works`, leaves the outcome in each, and
     * returns how many that was. */
    size_t (*run_round)(struct stream *stream, struct work *const *works, size_t count);
    /* Waits out whatever a failed call left running. Turns `err` into device_lost if that is the cause. */
    void (*settle)(struct stream *stream, struct error *err);
    int (*compile)(struct device *device, struct step *step, struct error *err);
    /* One piece of a region. Memory that cannot be pinned is staged instead. */
    bool (*pin)(struct device *device, void *memory, size_t bytes);
    void (*unpin)(struct device *device, void *memory);
    /* Maps the memory that a client has exported as `fd`, which must have exactly `bytes`. The mapping keeps
     * it alive, whatever becomes of the client or the descriptor. */
    int (*import)(struct device *device, int fd, uint64_t bytes, void **memory, struct error *err);
    void (*drop_import)(struct device *device, void *memory, uint64_t bytes);

    void (*close)(struct device *device);
};

/* Of copying `bytes` to or from a span, in the units of step.cost. */
static inline uint64_t transfer_cost(const struct device *device, const struct host_span *span,
                                     uint64_t bytes)
{
    return bytes * (span->on_device ? 2 : device->copy_cost);
}

struct device *cpu_device_open(struct error *err);
struct device *cuda_device_open(unsigned index, struct error *err);

/* For back ends: copies between the host's side and plain memory or a staging ring, a piece at a time. */

#define COPY_PIECE_BYTES (2 * MIB)
enum { COPIERS = 4 };

struct piece {
    struct stream *stream;
    enum direction direction;
    const struct host_span *host;
    char *memory; /* the device's side, at the piece */
    uint64_t at;
    size_t bytes;
    unsigned slot; /* below COPIERS; no two pieces in progress share one */
};

int stream_init(struct stream *stream, struct device *device, bool express, struct error *err);
void stream_finish(struct stream *stream);

/* Calls `copy` for each piece, on the stream's copiers, and stops at the first failure. */
int stream_copy_pieces(struct stream *stream, enum direction direction, void *memory,
                       const struct host_span *host, int (*copy)(const struct piece *, struct error *),
                       struct error *err);
