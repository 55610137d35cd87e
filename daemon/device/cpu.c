/* The CPU back end: host memory, and one pool of threads that all streams share. */
#include "daemon/device/launches.h"
#include "kernels/runtime/workers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Touching fresh pages costs more than most ops, so large blocks are mapped whole and kept for reuse. */
#define MAPPED_BLOCK_BYTES (2 * MIB)
#define BLOCK_UNIT_BYTES (64 * KIB) /* Whole huge pages could double what memory-limit allows. */
#define MAX_SPARE_BYTES (1 * GIB)
enum { MAX_SPARES = 32 };

struct block {
    void *memory;
    uint64_t bytes;
};

struct cpu_device {
    struct device base;
    struct workers *workers;
    pthread_mutex_t lock;
    struct block spares[MAX_SPARES]; /* oldest first */
    size_t spare_count;
    uint64_t spare_bytes;
};

static struct cpu_device *cpu_of(struct device *device)
{
    return (struct cpu_device *)device;
}

/* With the lock held. */
static struct block take_spare(struct cpu_device *cpu, size_t index)
{
    struct block block = cpu->spares[index];
    memmove(&cpu->spares[index], &cpu->spares[index + 1], (--cpu->spare_count - index) * sizeof block);
    cpu->spare_bytes -= block.bytes;
    return block;
}

/* With the lock held. */
static void unmap_oldest_spare(struct cpu_device *cpu)
{
    struct block block = take_spare(cpu, 0);
    munmap(block.memory, block.bytes);
    cpu->base.reserved_bytes -= block.bytes;
}

static void *map_block(struct cpu_device *cpu, uint64_t bytes)
{
    void *memory = NULL;
    pthread_mutex_lock(&cpu->lock);
    for (size_t i = cpu->spare_count; i-- > 0 && !memory;)
        if (cpu->spares[i].bytes == bytes)
            memory = take_spare(cpu, i).memory;
    pthread_mutex_unlock(&cpu->lock);
    if (memory)
        return memory;

    memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, bytes, MADV_HUGEPAGE);
    cpu->base.reserved_bytes += bytes;
    return memory;
}

static int cpu_allocate(struct stream *stream, uint64_t bytes, void **memory, struct error *err)
{
    if (bytes >= MAPPED_BLOCK_BYTES)
        *memory = map_block(cpu_of(stream->device), roundup(bytes, BLOCK_UNIT_BYTES));
    else if ((*memory = aligned_alloc(DEVICE_ALIGNMENT, bytes)))
        stream->device->reserved_bytes += bytes;
    if (!*memory)
        return error_set(err, ERR_NO_MEMORY, "the system refused %" PRIu64 " bytes of memory%s", bytes,
                         inherited_blame(ENOMEM));
    return 0;
}

static void cpu_release(struct device *device, struct stream *stream, void *memory, uint64_t bytes)
{
    (void)stream;
    if (bytes < MAPPED_BLOCK_BYTES) {
        free(memory);
        device->reserved_bytes -= bytes;
        return;
    }
    struct cpu_device *cpu = cpu_of(device);
    bytes = roundup(bytes, BLOCK_UNIT_BYTES);
    pthread_mutex_lock(&cpu->lock);
    cpu->spares[cpu->spare_count++] = (struct block){memory, bytes};
    cpu->spare_bytes += bytes;
    while (cpu->spare_count == MAX_SPARES ||
           cpu->spare_bytes > MIN(MAX_SPARE_BYTES, device->memory_bytes / 16))
        unmap_oldest_spare(cpu);
    pthread_mutex_unlock(&cpu->lock);
}

static void cpu_trim(struct device *device, uint64_t keep_bytes)
{
    struct cpu_device *cpu = cpu_of(device);
    pthread_mutex_lock(&cpu->lock);
    while (cpu->spare_count > 0 && device->reserved_bytes > keep_bytes)
        unmap_oldest_spare(cpu);
    pthread_mutex_unlock(&cpu->lock);
}

static int copy_piece(const struct piece *piece, struct error *err)
{
    return piece->direction == TO_DEVICE
               ? span_read(piece->host, piece->at, piece->memory, piece->bytes, err)
               : span_write(piece->host, piece->at, piece->memory, piece->bytes, err);
}

static int cpu_transfer(struct stream *stream, enum direction direction, void *memory,
                        const struct host_span *host, struct error *err)
{
    return stream_copy_pieces(stream, direction, memory, host, copy_piece, err);
}

static int cpu_duplicate(struct stream *stream, void *to, const void *from, uint64_t bytes, struct error *err)
{
    return cpu_transfer(stream, TO_DEVICE, to, &(struct host_span){.memory = (char *)from, .bytes = bytes},
                        err);
}

struct together {
    const struct launch_item *items;
    struct workers *workers;
};

static void run_item(void *context, size_t index, unsigned slot)
{
    (void)slot;
    const struct together *together = context;
    const struct launch_item *item = &together->items[index];
    item->step->op->run_cpu(item->step, &item->memory, together->workers);
}

#define COST_PER_CORE_NS 4
#define MAX_SMALL_JOB_NS (10 * NS_PER_MS) /* more is a stall of the machine */

static int cpu_start_steps(struct stream *stream, const struct launch_item *items, size_t count, bool is_long,
                           uint64_t *run_ns, struct error *err)
{
    (void)is_long, (void)err;
    /* A small job is over before a helper would wake. */
    struct workers *workers = stream->express ? NULL : cpu_of(stream->device)->workers;
    uint64_t start = clock_ns(), earlier_ns = stream->express ? 0 : workers_spent_ns();
    for (size_t at = 0, taken; at < count; at += taken) {
        taken = launches_together(items + at, count - at);
        parallel_for(taken > 1 ? workers : NULL, taken, run_item, &(struct together){items + at, workers});
    }
    uint64_t wall_ns = clock_ns() - start;
    *run_ns += wall_ns;
    /* The wall clock also counts time off the cores, but CPU time is too slow to read for a small job. */
    stream->measured_cost = COST_PER_CORE_NS * (stream->express ? MIN(wall_ns, MAX_SMALL_JOB_NS)
                                                                : workers_spent_ns() - earlier_ns);
    return 0;
}

static void cpu_stream_close(struct stream *stream)
{
    stream_finish(stream);
    free(stream->arena);
    free(stream);
}

static struct stream *cpu_stream_open(struct device *device, bool express, struct error *err)
{
    struct stream *stream = malloc(sizeof *stream);
    if (!stream) {
        (void)error_host_memory(err);
        return NULL;
    }
    int failed = stream_init(stream, device, express, err);
    if (!failed && express && !(stream->arena = aligned_alloc(DEVICE_ALIGNMENT, EXPRESS_ARENA_BYTES)))
        failed = error_host_memory(err);
    if (failed)
        cpu_stream_close(stream);
    return failed ? NULL : stream;
}

static void cpu_close(struct device *device)
{
    cpu_trim(device, 0);
    workers_destroy(cpu_of(device)->workers);
    free(device);
}

static const struct device_ops cpu_ops = {
    .stream_open = cpu_stream_open,
    .stream_close = cpu_stream_close,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .trim = cpu_trim,
    .transfer = cpu_transfer,
    .duplicate = cpu_duplicate,
    .start_steps = cpu_start_steps,
    .close = cpu_close,
};

struct device *cpu_device_open(struct error *err)
{
    unsigned threads = workers_available();
    struct cpu_device *cpu = calloc(1, sizeof *cpu);
    if (!cpu || !(cpu->workers = workers_create(threads))) {
        free(cpu);
        error_format(err, ERR_INTERNAL, "cannot start %u threads", threads);
        return NULL;
    }
    pthread_mutex_init(&cpu->lock, NULL);
    struct device *device = &cpu->base;
    device->ops = &cpu_ops;
    device->target = (struct target){BACKEND_CPU, threads};
    device->memory_bytes = host_memory_bytes();
    device->express_cost = 2 * MIB;
    device->least_job_cost = 8 * KIB;
    device->slice_cost = 32 * MIB * threads;
    device->slice_unit = threads > 1 ? 2 * threads : 1;
    device->part_bytes = 256 * MIB;
    device->copy_cost = 1;
    device->measures_cost = true;
    snprintf(device->name, sizeof device->name, "CPU, %u thread%s", threads, threads == 1 ? "" : "s");
    return device;
}
