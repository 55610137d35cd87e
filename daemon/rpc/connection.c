#include "daemon/rpc/connection.h"

#include "daemon/rpc/failed_names.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

/* A client gets this long to finish a message. While its user is out of room for messages, it gets only the
 * shorter time, and no longer to take a part of its replies. */
#define STALL_NS (60 * NS_PER_S)
#define CROWDED_STALL_NS (5 * NS_PER_S)

static int watch(struct connection *connection, int operation, bool awaits_writable)
{
    struct epoll_event event = {EPOLLET | EPOLLIN | EPOLLPRI | EPOLLRDHUP | (awaits_writable ? EPOLLOUT : 0),
                                .data.ptr = connection};
    connection->awaits_writable = awaits_writable;
    return epoll_ctl(connection->rpc->epoll_fd, operation, connection->fd, &event);
}

void connection_request_service(struct connection *connection)
{
    struct user *user = connection_user(connection);
    list_append(connection_pending(connection) > 0 ? &user->pipelining_connections
                                                   : &user->waiting_connections,
                &connection->serve_link);
    connection->went_ahead = false;
}

void connection_resume_service(struct connection *connection)
{
    connection->went_ahead = !connection->went_ahead;
    list_append(connection->went_ahead ? connection->line->next : connection->line, &connection->serve_link);
}

void connection_request_flush(struct connection *connection)
{
    if (!list_linked(&connection->flush_link))
        list_append(&connection->rpc->unflushed, &connection->flush_link);
}

void connection_note_events(struct connection *connection, uint32_t events)
{
    if (events & (EPOLLERR | EPOLLHUP | EPOLLPRI)) {
        connection_close(connection);
        return;
    }
    if (events & EPOLLOUT)
        connection_request_flush(connection);
    if (!(events & EPOLLIN) || connection->input_ended)
        return;
    connection->readable = true;
    connection->peer_shut |= (events & EPOLLRDHUP) != 0;
    if (!list_linked(&connection->serve_link) && !connection->fetching)
        connection_request_service(connection);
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
    if (connection)
        connection->rpc = rpc, connection->fd = fd;
    if (!connection || watch(connection, EPOLL_CTL_ADD, false) != 0) {
        free(connection);
        quota_refund(user, RES_CONNECTIONS, 1);
        quota_refund(user, RES_DESCRIPTORS, 1);
        return error_host_memory(err);
    }
    registry_init(&connection->failed_names);
    list_init(&connection->serve_link);
    list_init(&connection->flush_link);
    list_init(&connection->large_link);
    list_append(&rpc->connections, &connection->link);
    outbox_init(&connection->outbox, &rpc->engine->housekeeping);
    session_open(&connection->session, rpc->engine, user, peer->pid);
    return 0;
}

void connection_settle_charges(struct connection *connection)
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

void connection_end_input(struct connection *connection)
{
    connection->input_ended = true;
    connection->message_since_ns = 0;
    list_remove(&connection->serve_link);
    inbox_clear(&connection->inbox, &connection->rpc->engine->housekeeping);
    failed_names_expire(connection, UINT64_MAX);
    for (int fd; (fd = connection_take_descriptor(connection)) >= 0;)
        user_close_descriptor(connection_user(connection), fd);
    connection_settle_charges(connection);
}

void connection_release_socket(struct connection *connection)
{
    if (connection->sending || connection->fetching)
        return;
    outbox_clear(&connection->outbox);
    connection_settle_charges(connection);
    user_close_descriptor(connection_user(connection), connection->fd);
}

void connection_close(struct connection *connection)
{
    if (connection->session.closed)
        return;
    session_close(&connection->session);
    jobs_abandon(&connection->session);
    connection_end_input(connection);
    list_remove(&connection->flush_link);
    list_remove(&connection->link);
    list_append(&connection->rpc->closed, &connection->link);

    watch(connection, EPOLL_CTL_DEL, false);
    /* Closing releases any descriptors still in the socket, which may take a while; this does not wait. */
    shutdown(connection->fd, SHUT_RDWR);
    connection_release_socket(connection);
    quota_refund(connection_user(connection), RES_CONNECTIONS, 1);
    connection->rpc->used_ns = clock_ns();
}

void connection_reap(struct connection *connection)
{
    if (connection->sending || connection->fetching || connection_pending(connection) > 0)
        return;
    list_remove(&connection->link);
    struct session *session = &connection->session;
    struct rpc *rpc = connection->rpc;
    tallies_add(&rpc->gone_clients, session->user->uid, session->name, session->jobs_run, session->busy_ns);
    tallies_add(&rpc->gone_users, session->user->uid, "", session->jobs_run, session->busy_ns);
    session_destroy(session);
    free(connection);
}

void connection_replied(struct connection *connection)
{
    rpc_unblock(connection_user(connection));
    if (connection->session.closed) {
        if (!connection->sending)
            outbox_clear(&connection->outbox);
        return;
    }
    connection_settle_charges(connection);
    if (!connection->awaits_writable)
        connection_request_flush(connection);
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
    connection_settle_charges(connection);
    bool is_full = !drained && parcel->sent == 0;
    if (is_full ||
        connection->awaits_writable) /* looks afresh, in case room came while a courier was sending */
        watch(connection, EPOLL_CTL_MOD, is_full);
    if (!drained && parcel->sent > 0)
        connection_request_flush(connection);
}

static void send_parcel(struct trip *trip)
{
    parcel_send(&container_of(trip, struct connection, trip)->parcel);
}

static void parcel_returned(struct letter *letter)
{
    struct connection *connection = container_of(letter, struct connection, trip.letter);
    connection->sending = false;
    if (connection->session.closed)
        connection_release_socket(connection);
    else
        finish_sending(connection);
}

void connection_flush(struct connection *connection, bool busy)
{
    if (connection->sending || connection->holds_replies)
        return; /* The courier's return leads here again if need be. */
    outbox_wrap(&connection->outbox, connection->fd, &connection->parcel);
    if (busy) {
        connection->sending = true;
        connection->trip = (struct trip){.letter.deliver = parcel_returned, .make = send_parcel};
        couriers_take(&connection->rpc->couriers, &connection->trip);
        return;
    }
    parcel_send(&connection->parcel);
    finish_sending(connection);
}

bool connection_owes_replies(const struct connection *connection)
{
    int unread = 0;
    if (!outbox_is_empty(&connection->outbox) ||
        (connection_pending(connection) > 0 && !connection->has_all_replies) ||
        !inbox_is_empty(&connection->inbox) || connection->fetching)
        return true;
    return !connection->input_ended && ioctl(connection->fd, FIONREAD, &unread) == 0 && unread > 0;
}

static bool has_lasted(uint64_t since_ns, uint64_t limit_ns, uint64_t now_ns)
{
    return since_ns != 0 && now_ns > since_ns + limit_ns;
}

void connection_check_stall(struct connection *connection, uint64_t now_ns)
{
    const struct user *user = connection_user(connection);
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
