#include "client/gpuctl/batch/array_memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PREFAULT_STEP_BYTES = 512 << 10,
    /* No further, so that a corrupt file that claims to be huge still costs little. */
    MOST_PREFAULTED_BYTES = 64 << 20,
};

static void *prefault(void *argument)
{
    struct array_memory *memory = argument;
    for (size_t at = 0; at < memory->size && at < MOST_PREFAULTED_BYTES && !memory->is_ending;
         at += PREFAULT_STEP_BYTES) {
        size_t left = memory->size - at;
        if (madvise((char *)memory->data + at, left < PREFAULT_STEP_BYTES ? left : PREFAULT_STEP_BYTES,
                    MADV_POPULATE_WRITE))
            break;
    }
    return NULL;
}

static bool map_memfd(struct array_memory *memory, size_t size)
{
    int fd = memfd_create("gpuctl", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return false;
    void *data = MAP_FAILED;
    if (ftruncate(fd, (off_t)size) == 0)
        data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED) {
        close(fd);
        return false;
    }
    madvise(data, size, MADV_HUGEPAGE);
    *memory = (struct array_memory){.data = data, .size = size, .has_fd = true, .fd = fd};
    memory->has_prefault_thread = size > 2 * PREFAULT_STEP_BYTES &&
                                  pthread_create(&memory->prefault_thread, NULL, prefault, memory) == 0;
    return true;
}

void *array_memory_reserve(struct array_memory *memory, size_t bytes, struct error *err)
{
    if (memory->data && bytes <= memory->size)
        return memory->data;
    /* Files of rising size must not each pay for new pages. */
    size_t size = memory->size + memory->size / 4 > bytes ? memory->size + memory->size / 4 : bytes;
    array_memory_detach(memory);
    array_memory_release(memory);
    if (size > SMALL_ARRAY_BYTES && map_memfd(memory, size))
        return memory->data;
    memory->data = malloc(size ? size : 1);
    if (memory->data)
        memory->size = size;
    else
        error_format(err, ERR_NO_MEMORY, "out of memory for an array of %zu bytes", bytes);
    return memory->data;
}

static void *allocate(void *memory, size_t bytes, struct error *err)
{
    return array_memory_reserve(memory, bytes, err);
}

struct sample_allocator array_memory_allocator(struct array_memory *memory)
{
    return (struct sample_allocator){allocate, memory};
}

/* For one job, the daemon reads a file sooner than it maps and pins it. So the memfd is sealed, which invites
 * that, only once it is used again; and if the daemon will map no more, it goes on as a file. */
bool array_memory_share(struct array_memory *memory, struct gpujob *gpu)
{
    if (!memory->has_fd || (memory->attached_to && memory->is_sealed))
        return memory->has_fd;
    if (memory->attached_to) {
        fcntl(memory->fd, F_ADD_SEALS, F_SEAL_SHRINK);
        memory->is_sealed = true;
    }
    uint64_t region;
    if (gpujob_attach(gpu, memory->fd, &region, NULL) == 0) {
        array_memory_detach(memory);
        memory->attached_to = gpu;
        memory->region = region;
    }
    return memory->attached_to;
}

void array_memory_detach(struct array_memory *memory)
{
    if (memory->attached_to)
        gpujob_detach(memory->attached_to, memory->region, NULL);
    memory->attached_to = NULL;
}

void array_memory_release(struct array_memory *memory)
{
    memory->is_ending = true;
    if (memory->has_prefault_thread)
        pthread_join(memory->prefault_thread, NULL);
    if (memory->has_fd) {
        munmap(memory->data, memory->size);
        close(memory->fd);
    } else {
        free(memory->data);
    }
    *memory = (struct array_memory){0};
}
