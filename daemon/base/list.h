/* Intrusive circular lists. A node that is on no list points to itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *prev, *next;
};

#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Declares `item` for each `type` on the list. */
#define list_for_each(type, item, head, member)                                                              \
    for (type * item, *item##_node = (type *)(void *)(head)->next;                                           \
         (void *)item##_node != (const void *)(head) && (item = container_of(item##_node, type, member));    \
         item##_node = (type *)(void *)item->member.next)

/* The same, where the body may remove `item`, but no other. */
#define list_for_each_safe(type, item, head, member)                                                         \
    for (type * item, *item##_node = (type *)(void *)(head)->next;                                           \
         (void *)item##_node != (const void *)(head) && (item = container_of(item##_node, type, member)) &&  \
         (item##_node = (type *)(void *)item->member.next);)

/* The first or next item, or NULL. */
#define list_first(head, type, member) (list_empty(head) ? NULL : container_of((head)->next, type, member))
/* Removes the first item and gives it, or NULL. */
#define list_pop(head, type, member) (list_empty(head) ? NULL : container_of(list_shift(head), type, member))

static inline void list_init(struct list *list)
{
    list->prev = list->next = list;
}

static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline bool list_linked(const struct list *node)
{
    return node->next != node;
}

static inline void list_append(struct list *head, struct list *node)
{
    node->prev = head->prev;
    node->next = head;
    head->prev->next = node;
    head->prev = node;
}

/* Harmless on a node that is on no list. */
static inline void list_remove(struct list *node)
{
    node->prev->next = node->next;
    node->next->prev = node->prev;
    list_init(node);
}

static inline struct list *list_shift(struct list *head)
{
    struct list *first = head->next;
    head->next = first->next;
    first->next->prev = head;
    list_init(first);
    return first;
}

/* Moves all of `from` to the end of `head`. */
static inline void list_splice(struct list *head, struct list *from)
{
    if (list_empty(from))
        return;
    from->next->prev = head->prev;
    head->prev->next = from->next;
    from->prev->next = head;
    head->prev = from->prev;
    list_init(from);
}
