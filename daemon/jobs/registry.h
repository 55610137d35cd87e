/* A set of things found by id or by name. A tree, so that no choice of names can make it slow. */
#pragma once

#include "daemon/base/list.h"
#include "protocol/limits.h"

#include <stdint.h>

struct registry_entry {
    struct list link;
    uint64_t id;                   /* 0 if it has a name */
    char name[MAX_NAME_BYTES + 1]; /* empty if it has an id */
    uint64_t bytes;
};

struct registry {
    void *tree;
    struct list entries; /* oldest first */
    size_t count;
    uint64_t bytes;
};

void registry_init(struct registry *registry);
struct registry_entry *registry_find(const struct registry *registry, const struct registry_entry *key);

/* The entry takes the place of any with its key, which is left in `*replaced`. False if out of memory. */
bool registry_put(struct registry *registry, struct registry_entry *entry, struct registry_entry **replaced);
void registry_remove(struct registry *registry, struct registry_entry *entry);
