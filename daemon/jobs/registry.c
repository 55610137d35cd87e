#include "daemon/jobs/registry.h"

#include <search.h>
#include <string.h>

static int compare(const void *left, const void *right)
{
    const struct registry_entry *a = left, *b = right;
    return a->id != b->id ? (a->id < b->id ? -1 : 1) : strcmp(a->name, b->name);
}

void registry_init(struct registry *registry)
{
    *registry = (struct registry){0};
    list_init(&registry->entries);
}

struct registry_entry *registry_find(const struct registry *registry, const struct registry_entry *key)
{
    struct registry_entry **node = tfind(key, &registry->tree, compare);
    return node ? *node : NULL;
}

static void unlist(struct registry *registry, struct registry_entry *entry)
{
    list_remove(&entry->link);
    registry->count--;
    registry->bytes -= entry->bytes;
}

bool registry_put(struct registry *registry, struct registry_entry *entry, struct registry_entry **replaced)
{
    struct registry_entry **node = tsearch(entry, &registry->tree, compare);
    if (!node)
        return false;
    *replaced = *node == entry ? NULL : *node;
    if (*replaced)
        unlist(registry, *replaced);
    *node = entry;
    list_append(&registry->entries, &entry->link);
    registry->count++;
    registry->bytes += entry->bytes;
    return true;
}

void registry_remove(struct registry *registry, struct registry_entry *entry)
{
    tdelete(entry, &registry->tree, compare);
    unlist(registry, entry);
}
