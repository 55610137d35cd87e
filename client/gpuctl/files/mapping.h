/* A file mapped for reading. If it shrinks, or its disk fails, the lost pages read as zeros instead of ending
 * the program with SIGBUS. Safe on any thread. */
#pragma once

#include "protocol/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Starts zeroed, and does not move while it is open. */
struct mapping {
    void *data; /* NULL unless it is open */
    size_t size;
    int fd;
    atomic_bool lost_pages;
    struct mapping *next;
};

/* Takes over `fd` if it succeeds. */
bool mapping_open(struct mapping *mapping, int fd, size_t size);
void mapping_close(struct mapping *mapping);

/* Fails if what has been read may not be the file's bytes. One that is not open passes. */
int mapping_check(const struct mapping *mapping, struct error *err);

/* For the handler of SIGBUS. False if the address is in no mapping. */
bool mapping_recover(const void *address);
