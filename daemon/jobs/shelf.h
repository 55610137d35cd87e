/* A set of things found by id or by name. A tree, so that no choice of names can make it slow. */
#pragma once

#include "daemon/base/list.h"
#include "protocol/limits.h"

#include <stdint.h>

struct shelf_entry {
    struct list link;
    uint64_t id;                   /* 0 if it has a name */
    char name[MAX_NAME_BYTES + 1]; /* empty if it has an id */
    uint64_t bytes;
};

struct shelf {
    void *tree;
    struct list entries; /* oldest first */
    size_t count;
    uint64_t bytes;
};

void shelf_init(struct shelf *shelf);
struct shelf_entry *shelf_find(const struct shelf *shelf, const struct shelf_entry *key);

/* The entry takes the place of any with its key, which is left in `*replaced`. False if out of memory. */
bool shelf_put(struct shelf *shelf, struct shelf_entry *entry, struct shelf_entry **replaced);
void shelf_remove(struct shelf *shelf, struct shelf_entry *entry);
