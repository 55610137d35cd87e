#include "daemon/rpc/intake.h"

#include "daemon/rpc/failed_names.h"
#include "daemon/rpc/methods.h"
#include "daemon/rpc/receive.h"

enum { REQUESTS_PER_VISIT = 32 };

static enum progress serve_message(struct connection *connection, const struct message_head *head)
{
    struct inbox *inbox = &connection->inbox;
    struct rpc *rpc = connection->rpc;
    struct request request = {.id = head->id, .zone = &rpc->zone};
    struct error err;
    msgpack_object message;
    const struct method *method = NULL;

    if (head->kind == MESSAGE_REQUEST) {
        msgpack_zone_clear(&rpc->zone);
        if (msgpack_unpack(inbox->data + inbox->start, inbox->frame.size, NULL, &rpc->zone, &message) !=
            MSGPACK_UNPACK_SUCCESS) {
            (void)error_host_memory(&err);
            return receive_no_more(connection, &head->id, &err);
        }
        method = method_find(&message.via.array.ptr[2]);
        connection->gate = method && method->gate && !method->gate(connection) ? method->gate : NULL;
        if (connection->gate)
            return PROGRESS_BLOCKED;
    }
    size_t size = inbox->frame.size;
    if (!inbox_lend(inbox, &request)) {
        (void)error_host_memory(&err);
        return receive_no_more(connection, &head->id, &err);
    }
    connection_settle_charges(connection);
    failed_names_expire(connection, connection->served_bytes);
    connection->served_bytes += size;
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
        return receive_no_more(connection, head.has_id ? &head.id : NULL, &err);
    if (!connection->inbox.frame.complete)
        return connection->readable ? receive_more(connection) : PROGRESS_IDLE;
    if (!session_may_reply(session, session->unsent_bytes, 0) ||
        (connection->gate && !connection->gate(connection)))
        return PROGRESS_BLOCKED;
    return serve_message(connection, &head);
}

void intake_serve(struct connection *connection, uint64_t until_ns)
{
    enum progress progress;
    int visits = 0;
    do
        progress = advance(connection);
    while (progress == PROGRESS_MADE &&
           (++visits < 2 || (visits <= REQUESTS_PER_VISIT && clock_ns() < until_ns)));

    if (connection->input_ended || progress == PROGRESS_FETCHING)
        return;
    if (progress == PROGRESS_MADE) {
        connection_request_service(connection);
    } else if (progress == PROGRESS_BLOCKED) {
        list_append(&connection_user(connection)->blocked_connections, &connection->serve_link);
        connection->message_since_ns = 0;
    } else {
        if (inbox_is_empty(&connection->inbox))
            inbox_clear(&connection->inbox, &connection->rpc->engine->housekeeping);
        else if (connection->message_since_ns == 0)
            connection->message_since_ns = until_ns;
    }
}
