#include "daemon/rpc/receive.h"

#include "daemon/base/stock.h"
#include "daemon/rpc/failed_names.h"
#include "daemon/rpc/reply.h"

#include <errno.h>
#include <poll.h>

enum { MAX_FETCHES = 64, KERNEL_MAX_DESCRIPTORS = 253 /* in one message */ };

/* One read of a socket into an inbox. */
struct fetch {
    struct trip trip;
    struct connection *connection;
    struct inbox inbox; /* the connection has an empty one meanwhile */
    int fd, error;
    size_t room;
    ssize_t got;
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(KERNEL_MAX_DESCRIPTORS * sizeof(int))];
};

/* No more requests will come. The connection closes once those before are answered. */
static enum progress finish_input(struct connection *connection)
{
    connection_end_input(connection);
    connection_request_flush(connection);
    return PROGRESS_IDLE;
}

enum progress receive_no_more(struct connection *connection, const uint64_t *id, const struct error *err)
{
    if (id)
        reply_error(connection, *id, err);
    shutdown(connection->fd, SHUT_RD);
    return finish_input(connection);
}

/* False if they are too many, or some were lost; the rest can then no longer be matched with requests. */
static bool queue_descriptors(struct connection *connection, struct msghdr *message)
{
    struct user *user = connection_user(connection);
    bool kept_all = !(message->msg_flags & MSG_CTRUNC);
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        size_t count = part->cmsg_type == SCM_RIGHTS ? (part->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
        for (size_t i = 0; i < count; i++) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + i * sizeof fd, sizeof fd);
            kept_all &= connection->descriptor_count < MAX_QUEUED_DESCRIPTORS &&
                        quota_has_room(user, RES_DESCRIPTORS, 1);
            quota_force(user, RES_DESCRIPTORS, 1);
            if (kept_all)
                connection->descriptors[connection->descriptor_count++] = fd;
            else
                user_close_descriptor(user, fd);
        }
    }
    return kept_all;
}

/* Messages that each held a part of the room and waited for more would wait for ever, so the oldest may
 * always go on. */
static bool may_grow_inbox(const struct connection *connection)
{
    const struct user *user = connection_user(connection);
    if (quota_has_room(user, RES_REQUEST_BYTES, 0))
        return true;
    bool all_are_short = user->users->used[RES_REQUEST_BYTES] > user->users->limit[RES_REQUEST_BYTES];
    list_for_each(struct connection, other, &connection->rpc->receiving_large, large_link)
        if (all_are_short || connection_user(other) == user)
            return other == connection;
    return false;
}

static void read_socket(struct trip *trip)
{
    struct fetch *fetch = container_of(trip, struct fetch, trip);
    struct iovec into = {fetch->inbox.data + fetch->inbox.end, fetch->room};
    fetch->message = (struct msghdr){.msg_iov = &into,
                                     .msg_iovlen = 1,
                                     .msg_control = fetch->control,
                                     .msg_controllen = sizeof fetch->control};
    fetch->got = recvmsg(fetch->fd, &fetch->message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    fetch->error = errno;
    fetch->message.msg_iov = NULL;
}

static enum progress finish_fetch(struct fetch *fetch)
{
    struct connection *connection = fetch->connection;
    connection->inbox = fetch->inbox;
    if (fetch->got < 0 && fetch->error == EAGAIN)
        return PROGRESS_IDLE;
    if (fetch->got <= 0) {
        struct pollfd state = {.fd = connection->fd};
        if (fetch->got == 0 && !connection->session.closed && poll(&state, 1, 0) == 0)
            return finish_input(connection); /* only half closed */
        connection_close(connection);
        return PROGRESS_IDLE;
    }
    /* A read also stops short after descriptors. */
    connection->readable |=
        (size_t)fetch->got == fetch->room || fetch->message.msg_controllen > 0 || connection->peer_shut;
    if (!queue_descriptors(connection, &fetch->message) && !connection->session.closed) {
        struct error err;
        error_format(
            &err, ERR_TOO_LARGE,
            "too many descriptors; at most %d may wait for an attach, within the user's share of the "
            "daemon's RLIMIT_NOFILE",
            MAX_QUEUED_DESCRIPTORS);
        return receive_no_more(connection, &(uint64_t){0}, &err);
    }
    connection->inbox.end += (size_t)fetch->got;
    connection->received_bytes += (size_t)fetch->got;
    return PROGRESS_MADE;
}

static void fetch_returned(struct letter *letter)
{
    struct fetch *fetch = container_of(letter, struct fetch, trip.letter);
    struct connection *connection = fetch->connection;
    finish_fetch(fetch);
    stock_give(fetch, sizeof *fetch);
    connection->fetching = false;
    connection->rpc->fetch_count--;
    if (connection->session.closed) {
        connection_end_input(connection);
        connection_release_socket(connection);
        return;
    }
    if (connection->holds_replies) {
        failed_names_settle(connection);
        connection_request_flush(connection);
    }
    if (!connection->input_ended)
        connection_resume_service(connection);
}

/* While the loop has more to do. Each read in flight may bring descriptors that are not charged yet. */
static bool is_for_courier(const struct connection *connection)
{
    const struct rpc *rpc = connection->rpc;
    const struct user *user = connection_user(connection);
    /* Beside those that pipeline a turn is long, and a lone client that waits would lose one. */
    if (connection_pending(connection) == 0 && list_empty(&user->waiting_connections) &&
        !list_empty(&user->pipelining_connections))
        return false;
    return (rpc->engine->scheduler.express_load > 0 || user_has_requests(user)) &&
           connection->inbox.capacity <= INBOX_BYTES && rpc->fetch_count < MAX_FETCHES &&
           quota_has_room(user, RES_DESCRIPTORS, (rpc->fetch_count + UINT64_C(1)) * KERNEL_MAX_DESCRIPTORS);
}

enum progress receive_more(struct connection *connection)
{
    struct inbox *inbox = &connection->inbox;
    struct error err;
    if (inbox_capacity_wanted(inbox) > MAX(inbox->capacity, INBOX_BYTES) && !may_grow_inbox(connection))
        return PROGRESS_BLOCKED;
    /* Any read may bring descriptors, and those that it was refused are still being closed. */
    if (connection_user(connection)->used[RES_DESCRIPTORS] >
        quota_limit(connection_user(connection), RES_DESCRIPTORS))
        return PROGRESS_BLOCKED;
    size_t room = inbox_make_room(inbox, &connection->rpc->engine->housekeeping);
    connection_settle_charges(connection);
    if (room == 0) {
        (void)error_host_memory(&err);
        return receive_no_more(connection, &(uint64_t){0}, &err);
    }

    struct fetch own, *away = is_for_courier(connection) ? stock_take(sizeof *away) : NULL,
                      *fetch = away ? away : &own;
    fetch->trip = (struct trip){.letter.deliver = fetch_returned, .make = read_socket};
    fetch->connection = connection, fetch->inbox = *inbox, fetch->fd = connection->fd, fetch->room = room;
    *inbox = (struct inbox){0};
    connection->readable = false;
    if (!away) {
        read_socket(&own.trip);
        return finish_fetch(&own);
    }
    connection->fetching = true;
    connection->rpc->fetch_count++;
    couriers_take(&connection->rpc->couriers, &away->trip);
    return PROGRESS_FETCHING;
}
