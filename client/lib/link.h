/* A connection: its socket, and the bytes on their way in and out. */
#pragma once

#include "client/lib/blocks.h"
#include "client/lib/bytes.h"
#include "client/lib/dial.h"
#include "client/lib/events.h"
#include "client/lib/requests.h"
#include "protocol/frame.h"

struct gpujob {
    struct target target;
    int socket;     /* -1 between daemons */
    int passing_fd; /* goes out with the next write; else -1 */
    struct bytes out, in;
    size_t sent;        /* of `out` */
    struct frame frame; /* of the first message in `in` */
    struct requests requests;
    struct block *blocks;
    struct events events;
    unsigned forks;    /* the process's count when this state was made */
    uint64_t heard_ns; /* when the socket was last seen alive */
    int timeout_ms;
    uint64_t spin_ns, last_wait_ns, earlier_wait_ns;
};

/* Every public call starts with this, which in a forked child forgets the parent's state, */
void gj_link_enter(struct gpujob *gpu);
/* and ends with this, which brings the event descriptor up to date and returns `code`. */
int gj_link_leave(struct gpujob *gpu, int code);

/* A negative timeout is none. */
uint64_t gj_deadline(int timeout_ms);

/* Connects again if the daemon has gone. */
int gj_link_ensure(struct gpujob *gpu, uint64_t deadline, struct error *err);

/* Closes the socket, and fails every unanswered request with `why`. */
void gj_link_drop(struct gpujob *gpu, const struct error *why);

/* A request is queued by gj_link_begin, then its method and params written to `out`, then gj_link_end. The
 * first may give NULL, for the second to report. */
struct request *gj_link_begin(struct gpujob *gpu, enum request_owner owner, size_t *start);
int gj_link_end(struct gpujob *gpu, struct request *request, size_t start, struct error *err);

/* Queues a request with one integer parameter, whose reply nobody wants. */
void gj_link_post(struct gpujob *gpu, const char *method, const char *key, uint64_t value);

/* Writes what the socket takes at once. */
void gj_link_send(struct gpujob *gpu);

/* Sends and receives until a request is done (with NULL, any submitted one); false at the deadline. */
bool gj_link_await(struct gpujob *gpu, const struct request *request, uint64_t deadline);

/* Sends and receives until nothing is left to send. */
int gj_link_flush(struct gpujob *gpu, uint64_t deadline, struct error *err);
