#include "client/lib/blocks.h"

#include "client/lib/types.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

int gj_block_add(struct block **list, size_t size, bool staging, struct error *err)
{
    /* A memfd counts as a file: growing one past the limit would raise SIGXFSZ. */
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    if (size > ARRAY_MAX_BYTES || size > limit.rlim_cur)
        return error_set(err, ERR_TOO_LARGE, "%zu bytes of shared memory are past %s", size,
                         size > ARRAY_MAX_BYTES ? "the limit of 2^52" : "the process's file size limit");
    struct block *block = malloc(sizeof *block);
    if (!block)
        return gj_out_of_memory(err);
    void *data = MAP_FAILED;
    int fd = memfd_create("gpujob", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
        data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED) {
        error_format(err, ERR_NO_MEMORY, "cannot make %zu bytes of shared memory: %s", size, strerror(errno));
        if (fd >= 0)
            close(fd);
        free(block);
        return ERR_NO_MEMORY;
    }
    *block = (struct block){.next = *list, .data = data, .size = size, .fd = fd, .staging = staging};
    *list = block;
    return 0;
}

void gj_block_remove(struct block **list, struct block *block)
{
    while (*list != block)
        list = &(*list)->next;
    *list = block->next;
    munmap(block->data, block->size);
    if (block->fd >= 0)
        close(block->fd);
    free(block);
}

struct block *gj_block_holding(struct block *list, const void *data, size_t size)
{
    for (struct block *block = list; block; block = block->next) {
        uintptr_t offset = (uintptr_t)data - (uintptr_t)block->data;
        if (!block->staging && offset < block->size && size <= block->size - offset)
            return block;
    }
    return NULL;
}

void gj_blocks_disown(struct block **list)
{
    while (*list) {
        struct block *block = *list;
        block->attached = false;
        if (block->staging && !block->busy)
            gj_block_remove(list, block);
        else
            list = &block->next;
    }
}
