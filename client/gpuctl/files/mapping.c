#include "client/gpuctl/files/mapping.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The signal handler may take the lock, since no thread reads a mapping while it holds it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping *open_mappings;

bool mapping_open(struct mapping *mapping, int fd, size_t size)
{
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return false;
    pthread_mutex_lock(&lock);
    *mapping = (struct mapping){.data = data, .size = size, .fd = fd, .next = open_mappings};
    open_mappings = mapping;
    pthread_mutex_unlock(&lock);
    return true;
}

void mapping_close(struct mapping *mapping)
{
    if (!mapping->data)
        return;
    pthread_mutex_lock(&lock);
    struct mapping **link = &open_mappings;
    while (*link != mapping)
        link = &(*link)->next;
    *link = mapping->next;
    pthread_mutex_unlock(&lock);
    munmap(mapping->data, mapping->size);
    close(mapping->fd);
    mapping->data = NULL;
}

int mapping_check(const struct mapping *mapping, struct error *err)
{
    struct stat info;
    if (mapping->data &&
        (mapping->lost_pages || (fstat(mapping->fd, &info) == 0 && (size_t)info.st_size < mapping->size)))
        return error_set(err, ERR_IO, "it shrank or became unreadable while it was being read");
    return 0;
}

bool mapping_recover(const void *address)
{
    bool recovered = false;
    pthread_mutex_lock(&lock);
    for (struct mapping *mapping = open_mappings; mapping; mapping = mapping->next) {
        size_t offset = (uintptr_t)address - (uintptr_t)mapping->data;
        if (offset >= mapping->size)
            continue;
        offset -= offset % (size_t)getpagesize();
        mapping->lost_pages = true;
        recovered = mmap((char *)mapping->data + offset, mapping->size - offset, PROT_READ,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
    }
    pthread_mutex_unlock(&lock);
    return recovered;
}
