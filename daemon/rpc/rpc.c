#include "daemon/rpc/rpc.h"

#include "daemon/base/prefetch.h"
#include "daemon/metrics/gpu_monitor.h"
#include "daemon/rpc/intake.h"
#include "daemon/rpc/reply.h"

#include <sys/epoll.h>
#include <unistd.h>

/* How long one user's requests may take in a turn of the loop. What it leaves is added to its next, or one
 * connection would lose to many whenever a courier is reading it. A user that is alone always has the most,
 * which is about what the express stream takes at once: then a connection's jobs stay together, and their
 * replies share a write. */
#define SLICE_NS (30 * NS_PER_US)
#define MAX_SLICE_NS (120 * NS_PER_US)
#define OVERRUN_NS (500 * NS_PER_US)

enum { EVENTS_PER_TURN = 256 };

static void wake_only(uv_poll_t *poll, int status, int events)
{
    (void)poll, (void)status, (void)events;
}

int rpc_start(struct rpc *rpc, struct engine *engine, struct error *err)
{
    *rpc = (struct rpc){.engine = engine, .started_ns = clock_ns(), .used_ns = clock_ns()};
    list_init(&rpc->connections);
    list_init(&rpc->closed);
    list_init(&rpc->unflushed);
    list_init(&rpc->receiving_large);
    if ((rpc->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        uv_poll_init(engine->loop, &rpc->poll, rpc->epoll_fd) != 0 ||
        uv_poll_start(&rpc->poll, UV_READABLE, wake_only) != 0)
        return error_set(err, ERR_INTERNAL, "cannot create the set of sockets to watch");
    if (!msgpack_zone_init(&rpc->zone, MSGPACK_ZONE_CHUNK_SIZE))
        return error_host_memory(err);
    if (engine->device->pci_bus_id[0])
        rpc->monitor = gpu_monitor_start(engine->device->pci_bus_id);
    engine->answer = reply_job;
    return couriers_start(&rpc->couriers, &engine->mailbox, err);
}

void rpc_stop(struct rpc *rpc)
{
    couriers_stop(&rpc->couriers);
    gpu_monitor_stop(rpc->monitor);
    msgpack_zone_destroy(&rpc->zone);
    close(rpc->epoll_fd);
}

/* Serves at least the first, and returns the time. */
static uint64_t serve_connections(struct list *connections, uint64_t until_ns)
{
    for (struct connection *connection;
         (connection = list_pop(connections, struct connection, serve_link));) {
        /* In a long line, a connection has left the caches by its turn. */
        if (!list_empty(connections))
            prefetch_to_write(list_first(connections, struct connection, serve_link),
                              offsetof(struct connection, parcel.parts[2]));
        connection->line = connections;
        intake_serve(connection, until_ns);
        if (clock_ns() >= until_ns)
            break;
    }
    return clock_ns();
}

static void serve_user(struct user *user, bool alone)
{
    uint64_t now_ns = clock_ns(), until_ns = now_ns + user->slice_ns;
    if (now_ns < user->next_slice_ns)
        return;
    /* A client that waits for each reply goes ahead of those with requests to spare, for half the time. */
    serve_connections(&user->waiting_connections, now_ns + user->slice_ns / 2);
    if ((now_ns = serve_connections(&user->pipelining_connections, until_ns)) < until_ns)
        now_ns = serve_connections(&user->waiting_connections, until_ns);
    user->slice_ns = until_ns - MIN(now_ns, until_ns);
    /* Some requests take milliseconds to plan. The other users then get as long to themselves. */
    if (now_ns > until_ns + OVERRUN_NS && !alone)
        user->next_slice_ns = now_ns + (now_ns - until_ns);
}

bool rpc_serve(struct rpc *rpc)
{
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(rpc->epoll_fd, events, EVENTS_PER_TURN, 0);
    for (int i = 0; i < count; i++) {
        struct connection *connection = events[i].data.ptr;
        prefetch_to_read(connection, offsetof(struct session, queues));
        prefetch_to_write(&connection->serve_link, 2 * CACHE_LINE_BYTES);
    }
    for (int i = 0; i < count; i++)
        connection_note_events(events[i].data.ptr, events[i].events);

    bool served = false;
    list_for_each(struct user, user, &rpc->engine->users.all, link) {
        bool alone = user->link.next == user->link.prev;
        user->slice_ns = alone ? MAX_SLICE_NS : MIN(user->slice_ns + SLICE_NS, MAX_SLICE_NS);
        if (user_has_requests(user)) {
            served = true;
            serve_user(user, alone);
        }
    }
    couriers_dispatch(&rpc->couriers);
    return served;
}

void rpc_flush(struct rpc *rpc)
{
    /* A connection with more to send joins the list again, for the next turn. */
    struct list due;
    list_init(&due);
    list_splice(&due, &rpc->unflushed);
    for (struct connection *connection; (connection = list_pop(&due, struct connection, flush_link));)
        connection_flush(connection, !list_empty(&due) || rpc->engine->scheduler.express_load > 0);
    couriers_dispatch(&rpc->couriers);
    list_for_each_safe(struct connection, connection, &rpc->closed, link)
        connection_reap(connection);
}

bool rpc_is_busy(const struct rpc *rpc)
{
    list_for_each(struct user, user, &rpc->engine->users.all, link)
        if (user_has_requests(user))
            return true;
    return !list_empty(&rpc->unflushed);
}

void rpc_tick(struct rpc *rpc)
{
    uint64_t now_ns = clock_ns();
    list_for_each_safe(struct connection, connection, &rpc->connections, link)
        connection_check_stall(connection, now_ns);
    /* What one user gives back wakes only that user's connections, so those held up by a shared limit get
     * their chance here. */
    list_for_each(struct user, user, &rpc->engine->users.all, link)
        rpc_unblock(user);
}

void rpc_refuse_jobs(struct rpc *rpc)
{
    list_for_each(struct connection, connection, &rpc->connections, link)
        jobs_stop_unstarted(&connection->session, &rpc->engine->refusal);
}

void rpc_give_up_on_jobs(struct rpc *rpc)
{
    list_for_each(struct job, job, &rpc->engine->jobs, engine_link) {
        struct connection *connection = connection_of(job->session);
        reply_error(connection, job->request_id, &rpc->engine->refusal);
        connection->has_all_replies = true;
    }
}

bool rpc_owes_replies(const struct rpc *rpc)
{
    list_for_each(struct connection, connection, &rpc->connections, link)
        if (connection_owes_replies(connection))
            return true;
    return false;
}

void rpc_close_all(struct rpc *rpc)
{
    list_for_each_safe(struct connection, connection, &rpc->connections, link)
        connection_close(connection);
}
