/* One client's socket: its life, what it is charged, and sending its replies. Loop thread only. */
#pragma once

#include "daemon/rpc/inbox.h"
#include "daemon/rpc/outbox.h"
#include "daemon/rpc/rpc.h"

enum { MAX_QUEUED_DESCRIPTORS = 64 };

struct connection {
    struct session session;
    struct rpc *rpc;
    struct list link;       /* in rpc's connections, or its closed ones */
    struct list serve_link; /* in one of its user's lists of connections */
    struct list flush_link; /* in rpc's connections with replies to send */
    struct list large_link; /* in rpc's connections that are receiving a large message */
    struct list *line;      /* the one of its user's lists from which it was last served */
    bool went_ahead;

    int fd;
    unsigned calls; /* requests in progress, jobs aside */
    bool readable;  /* until a read shows that nothing is left, since no event will say so again */
    bool peer_shut; /* so the end of its input is still to be read */
    bool awaits_writable;
    bool input_ended;     /* it still gets its replies */
    bool has_all_replies; /* to running jobs too, which the daemon has given up on */
    /* A courier has the parcel, or the inbox, and with either the socket. */
    bool sending, fetching;

    uint64_t received_bytes;
    uint64_t served_bytes; /* of those, up to the end of the last message served */
    /* See failed_names.h. */
    struct registry failed_names;
    bool holds_replies;

    struct inbox inbox;
    uint64_t inbox_charge;
    struct outbox outbox;
    struct trip trip;
    /* What the first request in the inbox is waiting for, if anything. */
    bool (*gate)(const struct connection *connection);
    bool querying; /* one of its calls is a question to the job log */

    uint64_t message_since_ns; /* when the client was first able to finish its message; 0 if none is begun */
    uint64_t unread_since_ns;  /* when it last took some of the replies that wait; 0 if none do */

    /* The long arrays come last, so that the rest can be prefetched without them. */
    struct parcel parcel;
    unsigned descriptor_count;
    int descriptors[MAX_QUEUED_DESCRIPTORS]; /* oldest first */
};

static inline struct connection *connection_of(struct session *session)
{
    return container_of(session, struct connection, session);
}

static inline struct user *connection_user(const struct connection *connection)
{
    return connection->session.user;
}

static inline size_t connection_pending(const struct connection *connection)
{
    return connection->session.job_count + connection->calls;
}

/* Takes `fd` only if it succeeds. */
int connection_open(struct rpc *rpc, int fd, const struct ucred *peer, struct error *err);

/* Cancels its jobs and drops its replies. It stays in memory until connection_reap. */
void connection_close(struct connection *connection);
/* For a closed connection, each time that it may have become true that no courier has its socket. */
void connection_release_socket(struct connection *connection);
/* Frees a closed connection if nothing refers to it any more. */
void connection_reap(struct connection *connection);

/* Takes what epoll has reported. */
void connection_note_events(struct connection *connection, uint32_t events);
/* Brings the charges in line with what the inbox and the outbox hold. */
void connection_settle_charges(struct connection *connection);
/* Drops what it has sent and is not yet served. */
void connection_end_input(struct connection *connection);

/* For one that is in no list of its user's. */
void connection_request_service(struct connection *connection);
/* The same once a courier has read for it. It goes to the head of the line that it left, so that the bytes
 * are still warm; but not twice running, which could shut the others out. */
void connection_resume_service(struct connection *connection);
void connection_request_flush(struct connection *connection);
/* Call after packing a reply into the outbox. */
void connection_replied(struct connection *connection);
/* `busy` leaves the system call to a courier. */
void connection_flush(struct connection *connection, bool busy);

/* Whether any request that the client has sent, read or not, is still to be answered. */
bool connection_owes_replies(const struct connection *connection);

/* Drops the client if it has kept the daemon waiting for too long. */
void connection_check_stall(struct connection *connection, uint64_t now_ns);

/* The oldest descriptor received, still charged to the user; -1 if there is none. */
int connection_take_descriptor(struct connection *connection);
