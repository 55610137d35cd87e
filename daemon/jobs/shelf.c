#include "daemon/jobs/shelf.h"

#include <search.h>
#include <string.h>

static int compare(const void *left, const void *right)
{
    const struct shelf_entry *a = left, *b = right;
    return a->id != b->id ? (a->id < b->id ? -1 : 1) : strcmp(a->name, b->name);
}

void shelf_init(struct shelf *shelf)
{
    *shelf = (struct shelf){0};
    list_init(&shelf->entries);
}

struct shelf_entry *shelf_find(const struct shelf *shelf, const struct shelf_entry *key)
{
    struct shelf_entry **node = tfind(key, &shelf->tree, compare);
    return node ? *node : NULL;
}

static void unlist(struct shelf *shelf, struct shelf_entry *entry)
{
    list_remove(&entry->link);
    shelf->count--;
    shelf->bytes -= entry->bytes;
}

bool shelf_put(struct shelf *shelf, struct shelf_entry *entry, struct shelf_entry **replaced)
{
    struct shelf_entry **node = tsearch(entry, &shelf->tree, compare);
    if (!node)
        return false;
    *replaced = *node == entry ? NULL : *node;
    if (*replaced)
        unlist(shelf, *replaced);
    *node = entry;
    list_append(&shelf->entries, &entry->link);
    shelf->count++;
    shelf->bytes += entry->bytes;
    return true;
}

void shelf_remove(struct shelf *shelf, struct shelf_entry *entry)
{
    tdelete(entry, &shelf->tree, compare);
    unlist(shelf, entry);
}
