#include "client/gpuctl/area.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    TOUCH_STEP_BYTES = 512 << 10,
    /* No further, so that a corrupt file that claims to be huge still costs little. */
    MOST_TOUCHED_BYTES = 64 << 20,
};

static void *touch_pages(void *argument)
{
    struct area *area = argument;
    for (size_t at = 0; at < area->size && at < MOST_TOUCHED_BYTES && !area->is_ending;
         at += TOUCH_STEP_BYTES) {
        size_t left = area->size - at;
        if (madvise((char *)area->data + at, left < TOUCH_STEP_BYTES ? left : TOUCH_STEP_BYTES,
                    MADV_POPULATE_WRITE))
            break;
    }
    return NULL;
}

static bool map_memfd(struct area *area, size_t size)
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
    *area = (struct area){.data = data, .size = size, .has_fd = true, .fd = fd};
    area->has_toucher =
        size > 2 * TOUCH_STEP_BYTES && pthread_create(&area->toucher, NULL, touch_pages, area) == 0;
    return true;
}

void *area_reserve(struct area *area, size_t bytes, struct error *err)
{
    if (area->data && bytes <= area->size)
        return area->data;
    /* Files of rising size must not each pay for new pages. */
    size_t size = area->size + area->size / 4 > bytes ? area->size + area->size / 4 : bytes;
    area_detach(area);
    area_release(area);
    if (size > SMALL_ARRAY_BYTES && map_memfd(area, size))
        return area->data;
    area->data = malloc(size ? size : 1);
    if (area->data)
        area->size = size;
    else
        error_format(err, ERR_NO_MEMORY, "out of memory for an array of %zu bytes", bytes);
    return area->data;
}

static void *allocate(void *area, size_t bytes, struct error *err)
{
    return area_reserve(area, bytes, err);
}

struct sample_allocator area_allocator(struct area *area)
{
    return (struct sample_allocator){allocate, area};
}

/* For one job, the daemon reads a file sooner than it maps and pins it. So the memfd is sealed, which invites
 * that, only once it is used again; and if the daemon will map no more, it goes on as a file. */
bool area_share(struct area *area, struct gpujob *gpu)
{
    if (!area->has_fd || (area->attached_to && area->is_sealed))
        return area->has_fd;
    if (area->attached_to) {
        fcntl(area->fd, F_ADD_SEALS, F_SEAL_SHRINK);
        area->is_sealed = true;
    }
    uint64_t region;
    if (gpujob_attach(gpu, area->fd, &region, NULL) == 0) {
        area_detach(area);
        area->attached_to = gpu;
        area->region = region;
    }
    return area->attached_to;
}

void area_detach(struct area *area)
{
    if (area->attached_to)
        gpujob_detach(area->attached_to, area->region, NULL);
    area->attached_to = NULL;
}

void area_release(struct area *area)
{
    area->is_ending = true;
    if (area->has_toucher)
        pthread_join(area->toucher, NULL);
    if (area->has_fd) {
        munmap(area->data, area->size);
        close(area->fd);
    } else {
        free(area->data);
    }
    *area = (struct area){0};
}
