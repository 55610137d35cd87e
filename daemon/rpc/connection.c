#include "daemon/rpc/connection.h"

#include "daemon/rpc/methods.h"
#include "daemon/rpc/reply.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>

enum { REQUESTS_PER_VISIT = 32, KERNEL_MAX_DESCRIPTORS = 253 /* in one message */ };

/* A client gets this long to finish a message. While its user is out of room for messages, it gets only the
 * shorter time, and no longer to take a part of its replies. */
#define STALL_NS (60 * NS_PER_S)
#define CROWDED_STALL_NS (5 * NS_PER_S)

enum progress { PROGRESS_MADE, PROGRESS_IDLE, PROGRESS_BLOCKED };

static struct user *user_of(const struct connection *connection)
{
    return connection->session.user;
}

static void on_poll(uv_poll_t *poll, int status, int events);

/* No priority data is expected. Asking for it keeps the socket watched, and libuv reports a hang-up as it. */
static void watch(struct connection *connection, int event, bool wanted)
{
    int events = (wanted ? connection->events | event : connection->events & ~event) | UV_PRIORITIZED;
    if (events != connection->events)
        uv_poll_start(&connection->poll, events, on_poll);
    connection->events = events;
}

static void request_flush(struct connection *connection)
{
    if (!list_linked(&connection->flush_link))
        list_append(&connection->rpc->unflushed, &connection->flush_link);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = poll->data;
    if (status < 0 || (events & UV_PRIORITIZED)) {
        connection_close(connection);
        return;
    }
    if (events & UV_WRITABLE)
        request_flush(connection);
    if (!(events & UV_READABLE))
        return;
    connection->readable = true;
    if (connection->blocked)
        watch(connection, UV_READABLE, false);
    if (!list_linked(&connection->serve_link))
        list_append(&user_of(connection)->ready_connections, &connection->serve_link);
}

int connection_open(struct rpc *rpc, int fd, const struct ucred *peer, struct error *err)
{
    struct user *user = users_get(&rpc->engine->users, peer->uid);
    if (!user)
        return error_host_memory(err);
    if (quota_charge(user, RES_CONNECTIONS, 1, err))
        return err->code;
    if (quota_charge(user, RES_DESCRIPTORS, 1, err)) {
        quota_refund(user, RES_CONNECTIONS, 1);
        return err->code;
    }
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection || uv_poll_init(rpc->engine->loop, &connection->poll, fd) != 0) {
        free(connection);
        quota_refund(user, RES_CONNECTIONS, 1);
        quota_refund(user, RES_DESCRIPTORS, 1);
        return error_host_memory(err);
    }
    connection->rpc = rpc;
    connection->fd = fd;
    connection->poll.data = connection;
    list_init(&connection->serve_link);
    list_init(&connection->flush_link);
    list_init(&connection->large_link);
    list_append(&rpc->connections, &connection->link);
    outbox_init(&connection->outbox, &rpc->engine->housekeeping);
    session_open(&connection->session, rpc->engine, user, peer->pid);
    watch(connection, UV_READABLE, true);
    return 0;
}

/* Brings the charges in line with what the inbox and the outbox hold. */
static void settle_charges(struct connection *connection)
{
    struct session *session = &connection->session;
    uint64_t large = connection->inbox.capacity > INBOX_BYTES ? connection->inbox.capacity : 0;
    if (large < connection->inbox_charge || connection->outbox.bytes < session->unsent_bytes) {
        rpc_unblock(session->user);
        scheduler_wake(&session->engine->scheduler);
    }
    quota_refund(session->user, RES_REQUEST_BYTES, connection->inbox_charge);
    quota_force(session->user, RES_REQUEST_BYTES, connection->inbox_charge = large);
    quota_refund(session->user, RES_REPLY_BYTES, session->unsent_bytes);
    quota_force(session->user, RES_REPLY_BYTES, session->unsent_bytes = connection->outbox.bytes);

    if (large == 0)
        list_remove(&connection->large_link);
    else if (!list_linked(&connection->large_link))
        list_append(&connection->rpc->receiving_large, &connection->large_link);
}

int connection_take_descriptor(struct connection *connection)
{
    if (connection->descriptor_count == 0)
        return -1;
    int *queue = connection->descriptors, fd = queue[0];
    memmove(queue, queue + 1, --connection->descriptor_count * sizeof fd);
    return fd;
}

static void end_input(struct connection *connection)
{
    connection->input_ended = true;
    connection->message_since_ns = 0;
    list_remove(&connection->serve_link);
    inbox_clear(&connection->inbox, &connection->rpc->engine->housekeeping);
    for (int fd; (fd = connection_take_descriptor(connection)) >= 0;)
        user_close_descriptor(user_of(connection), fd);
    settle_charges(connection);
}

static void on_poll_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    connection->poll_closed = true;
}

static void release_socket(struct connection *connection)
{
    outbox_clear(&connection->outbox);
    settle_charges(connection);
    user_close_descriptor(user_of(connection), connection->fd);
}

void connection_close(struct connection *connection)
{
    if (connection->session.closed)
        return;
    session_close(&connection->session);
    end_input(connection);
    list_remove(&connection->flush_link);
    list_remove(&connection->link);
    list_append(&connection->rpc->closed, &connection->link);

    uv_close((uv_handle_t *)&connection->poll, on_poll_closed);
    /* Closing releases any descriptors still in the socket, which may take a while; this does not wait. */
    shutdown(connection->fd, SHUT_RDWR);
    if (!connection->sending)
        release_socket(connection);
    quota_refund(user_of(connection), RES_CONNECTIONS, 1);
    connection->rpc->used_ns = clock_ns();
}

void connection_reap(struct connection *connection)
{
    if (!connection->poll_closed || connection->sending || connection_pending(connection) > 0)
        return;
    list_remove(&connection->link);
    session_destroy(&connection->session);
    free(connection);
}

/* No more requests will come. The connection closes once those before are answered. */
static enum progress finish_input(struct connection *connection)
{
    end_input(connection);
    watch(connection, UV_READABLE, false);
    request_flush(connection);
    return PROGRESS_IDLE;
}

/* `id` is NULL if there is no request to blame. */
static enum progress refuse_input(struct connection *connection, const uint64_t *id, const struct error *err)
{
    if (id)
        reply_error(connection, *id, err);
    shutdown(connection->fd, SHUT_RD);
    return finish_input(connection);
}

/* False if they are too many, or some were lost; the rest can then no longer be matched with requests. */
static bool queue_descriptors(struct connection *connection, struct msghdr *message)
{
    struct user *user = user_of(connection);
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
    const struct user *user = user_of(connection);
    if (quota_has_room(user, RES_REQUEST_BYTES, 0))
        return true;
    bool all_are_short = user->users->used[RES_REQUEST_BYTES] > user->users->limit[RES_REQUEST_BYTES];
    list_for_each(struct connection, other, &connection->rpc->receiving_large, large_link)
        if (all_are_short || user_of(other) == user)
            return other == connection;
    return false;
}

static enum progress receive(struct connection *connection)
{
    struct inbox *inbox = &connection->inbox;
    struct error err;
    if (inbox_capacity_wanted(inbox) > MAX(inbox->capacity, INBOX_BYTES) && !may_grow_inbox(connection))
        return PROGRESS_BLOCKED;
    /* Any read may bring descriptors, and those that it was refused are still being closed. */
    if (user_of(connection)->used[RES_DESCRIPTORS] > quota_limit(user_of(connection), RES_DESCRIPTORS))
        return PROGRESS_BLOCKED;
    size_t room = inbox_make_room(inbox);
    settle_charges(connection);
    if (room == 0) {
        (void)error_host_memory(&err);
        return refuse_input(connection, &(uint64_t){0}, &err);
    }

    _Alignas(struct cmsghdr) char control[CMSG_SPACE(KERNEL_MAX_DESCRIPTORS * sizeof(int))];
    struct iovec into = {inbox->data + inbox->end, room};
    struct msghdr message = {
        .msg_iov = &into, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    ssize_t got = recvmsg(connection->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    connection->readable = false; /* If there is more, the next poll says so. */
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return PROGRESS_IDLE;
    if (got <= 0) {
        struct pollfd state = {.fd = connection->fd};
        if (got == 0 && poll(&state, 1, 0) == 0)
            return finish_input(connection); /* only half closed */
        connection_close(connection);
        return PROGRESS_IDLE;
    }
    if (!queue_descriptors(connection, &message)) {
        error_format(
            &err, ERR_TOO_LARGE,
            "too many descriptors; at most %d may wait for an attach, within the user's share of the "
            "daemon's RLIMIT_NOFILE",
            MAX_QUEUED_DESCRIPTORS);
        return refuse_input(connection, &(uint64_t){0}, &err);
    }
    inbox->end += (size_t)got;
    return PROGRESS_MADE;
}

static enum progress serve_message(struct connection *connection, const struct message_head *head)
{
    struct inbox *inbox = &connection->inbox;
    struct rpc *rpc = connection->rpc;
    struct request request = {.id = head->id};
    struct error err;
    msgpack_object message;
    const struct method *method = NULL;

    if (head->kind == MESSAGE_REQUEST) {
        msgpack_zone_clear(&rpc->zone);
        if (msgpack_unpack(inbox->data + inbox->start, inbox->frame.size, NULL, &rpc->zone, &message) !=
            MSGPACK_UNPACK_SUCCESS) {
            (void)error_host_memory(&err);
            return refuse_input(connection, &head->id, &err);
        }
        method = method_find(&message.via.array.ptr[2]);
        connection->gate = method && method->gate && !method->gate(connection) ? method->gate : NULL;
        if (connection->gate)
            return PROGRESS_BLOCKED;
    }
    if (!inbox_lend(inbox, &request)) {
        (void)error_host_memory(&err);
        return refuse_input(connection, &head->id, &err);
    }
    settle_charges(connection);
    if (head->kind == MESSAGE_REQUEST)
        method_call(connection, method, &message, &request);
    inbox_consume(inbox, &request, &rpc->engine->housekeeping);
    connection->message_since_ns = 0;
    return PROGRESS_MADE;
}

static enum progress advance(struct connection *connection)
{
    struct session *session = &connection->session;
    struct message_head head;
    struct error err;
    if (inbox_scan(&connection->inbox, &head, &err))
        return refuse_input(connection, head.has_id ? &head.id : NULL, &err);
    if (!connection->inbox.frame.complete)
        return connection->readable ? receive(connection) : PROGRESS_IDLE;
    if (!session_may_reply(session, session->unsent_bytes, 0) ||
        (connection->gate && !connection->gate(connection)))
        return PROGRESS_BLOCKED;
    return serve_message(connection, &head);
}

void connection_serve(struct connection *connection, uint64_t until_ns)
{
    enum progress progress;
    int visits = 0;
    do
        progress = advance(connection);
    while (progress == PROGRESS_MADE &&
           (++visits < 2 || (visits <= REQUESTS_PER_VISIT && clock_ns() < until_ns)));

    connection->blocked = progress == PROGRESS_BLOCKED;
    if (connection->input_ended)
        return;
    if (progress == PROGRESS_MADE) {
        list_append(&user_of(connection)->ready_connections, &connection->serve_link);
    } else if (progress == PROGRESS_BLOCKED) {
        list_append(&user_of(connection)->blocked_connections, &connection->serve_link);
        connection->message_since_ns = 0;
    } else {
        watch(connection, UV_READABLE, true);
        if (inbox_is_empty(&connection->inbox))
            inbox_clear(&connection->inbox, &connection->rpc->engine->housekeeping);
        else if (connection->message_since_ns == 0)
            connection->message_since_ns = until_ns;
    }
}

void connection_replied(struct connection *connection)
{
    rpc_unblock(user_of(connection));
    if (connection->session.closed) {
        if (!connection->sending)
            outbox_clear(&connection->outbox);
        return;
    }
    settle_charges(connection);
    if (!(connection->events & UV_WRITABLE))
        request_flush(connection);
}

static void finish_sending(struct connection *connection)
{
    const struct parcel *parcel = &connection->parcel;
    outbox_settle(&connection->outbox, parcel);
    bool drained = outbox_is_empty(&connection->outbox);
    if (parcel->sent < 0 || (drained && connection->input_ended && connection_pending(connection) == 0)) {
        connection_close(connection);
        return;
    }
    if (drained)
        connection->unread_since_ns = 0;
    else if (parcel->sent > 0 || connection->unread_since_ns == 0)
        connection->unread_since_ns = clock_ns();
    settle_charges(connection);
    watch(connection, UV_WRITABLE, !drained && parcel->sent == 0);
    if (!drained && parcel->sent > 0)
        request_flush(connection);
}

static void parcel_returned(struct letter *letter)
{
    struct connection *connection = container_of(letter, struct connection, parcel.letter);
    connection->sending = false;
    if (connection->session.closed)
        release_socket(connection);
    else
        finish_sending(connection);
}

void connection_flush(struct connection *connection, bool busy)
{
    if (connection->sending)
        return; /* Its return leads here again if need be. */
    outbox_wrap(&connection->outbox, connection->fd, &connection->parcel);
    if (busy) {
        connection->sending = true;
        connection->parcel.letter.deliver = parcel_returned;
        couriers_take(&connection->rpc->couriers, &connection->parcel);
        return;
    }
    parcel_send(&connection->parcel);
    finish_sending(connection);
}

bool connection_owes_replies(const struct connection *connection)
{
    int unread = 0;
    if (!outbox_is_empty(&connection->outbox) || connection_pending(connection) > 0 ||
        !inbox_is_empty(&connection->inbox))
        return true;
    return !connection->input_ended && ioctl(connection->fd, FIONREAD, &unread) == 0 && unread > 0;
}

static bool has_lasted(uint64_t since_ns, uint64_t limit_ns, uint64_t now_ns)
{
    return since_ns != 0 && now_ns > since_ns + limit_ns;
}

void connection_check_stall(struct connection *connection, uint64_t now_ns)
{
    const struct user *user = user_of(connection);
    bool requests_full = !quota_has_room(user, RES_REQUEST_BYTES, 0);
    bool crowds_requests = connection->inbox_charge > 0 && requests_full;
    /* Unread replies hold back its jobs and its next message, and so keep the room that those take. */
    bool crowds_replies = connection->session.unsent_bytes > FREE_BACKLOG_BYTES &&
                          (requests_full || !quota_has_room(user, RES_REPLY_BYTES, 0));
    const char *fault = NULL;
    if (has_lasted(connection->message_since_ns, crowds_requests ? CROWDED_STALL_NS : STALL_NS, now_ns))
        fault = "finish its message";
    else if (crowds_replies && has_lasted(connection->unread_since_ns, CROWDED_STALL_NS, now_ns))
        fault = "read its replies";
    if (fault) {
        log_line("dropped pid %d of uid %u, which did not %s", connection->session.pid, user->uid, fault);
        connection_close(connection);
    }
}
