/* One descriptor that is readable whenever the connection has something to do: an epoll set of the socket,
 * and of an eventfd that stands for replies already read. It is made only if the caller asks for it. */
#pragma once

#include "protocol/error.h"

#include <stdbool.h>
#include <stdint.h>

struct events {
    bool open;
    int epoll, eventfd;
    bool signalled;   /* whether the eventfd is readable */
    uint32_t watched; /* the socket's events in the set */
};

int gj_events_open(struct events *events, struct error *err);
/* Changes nothing in the set, which a forked child shares with its parent. */
void gj_events_close(struct events *events);

/* Each does nothing unless it is open. */
void gj_events_watch(struct events *events, int socket, bool readable, bool writable);
void gj_events_signal(struct events *events, bool signalled);
