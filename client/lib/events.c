#include "client/lib/events.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

int gj_events_open(struct events *events, struct error *err)
{
    struct epoll_event readable = {.events = EPOLLIN};
    *events = (struct events){.open = true, .epoll = epoll_create1(EPOLL_CLOEXEC), .eventfd = -1};
    if (events->epoll >= 0)
        events->eventfd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (events->eventfd >= 0 && epoll_ctl(events->epoll, EPOLL_CTL_ADD, events->eventfd, &readable) == 0)
        return 0;
    error_format(err, ERR_IO, "cannot make an event descriptor: %s", strerror(errno));
    gj_events_close(events);
    return ERR_IO;
}

void gj_events_close(struct events *events)
{
    if (events->open && events->epoll >= 0)
        close(events->epoll);
    if (events->open && events->eventfd >= 0)
        close(events->eventfd);
    events->open = false;
}

void gj_events_watch(struct events *events, int socket, bool readable, bool writable)
{
    struct epoll_event wanted = {.events = (readable ? EPOLLIN : 0) | (writable ? EPOLLOUT : 0)};
    if (!events->open || wanted.events == events->watched)
        return;
    int change = !wanted.events ? EPOLL_CTL_DEL : events->watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (epoll_ctl(events->epoll, change, socket, &wanted) == 0)
        events->watched = wanted.events;
}

void gj_events_signal(struct events *events, bool signalled)
{
    eventfd_t count;
    if (events->open && signalled != events->signalled &&
        (signalled ? eventfd_write(events->eventfd, 1) : eventfd_read(events->eventfd, &count)) == 0)
        events->signalled = signalled;
}
