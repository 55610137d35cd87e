#include "daemon/rpc/hub.h"

#include "daemon/metrics/gpu_monitor.h"
#include "daemon/rpc/connection.h"
#include "daemon/rpc/reply.h"

/* How long one user's requests may take in a turn of the loop. */
#define SLICE_NS (30 * NS_PER_US)
#define OVERRUN_NS (500 * NS_PER_US)

int hub_start(struct hub *hub, struct engine *engine, struct error *err)
{
    *hub = (struct hub){.engine = engine, .started_ns = clock_ns(), .used_ns = clock_ns()};
    list_init(&hub->connections);
    list_init(&hub->closed);
    list_init(&hub->unflushed);
    list_init(&hub->receiving_large);
    if (!msgpack_zone_init(&hub->zone, MSGPACK_ZONE_CHUNK_SIZE))
        return error_host_memory(err);
    if (engine->device->pci_bus_id[0])
        hub->monitor = gpu_monitor_start(engine->device->pci_bus_id);
    engine->answer = reply_job;
    return couriers_start(&hub->couriers, &engine->mailbox, err);
}

void hub_stop(struct hub *hub)
{
    couriers_stop(&hub->couriers);
    gpu_monitor_stop(hub->monitor);
    msgpack_zone_destroy(&hub->zone);
}

bool hub_serve(struct hub *hub)
{
    bool served = false;
    list_for_each(struct user, user, &hub->engine->users.all, link) {
        if (list_empty(&user->ready_connections))
            continue;
        served = true;
        uint64_t now_ns = clock_ns(), until_ns = now_ns + SLICE_NS;
        if (now_ns < user->next_slice_ns)
            continue;
        do
            connection_serve(list_pop(&user->ready_connections, struct connection, serve_link), until_ns);
        while ((now_ns = clock_ns()) < until_ns && !list_empty(&user->ready_connections));
        /* Some requests take milliseconds to plan. The other users then get as long to themselves. */
        bool alone = user->link.next == user->link.prev;
        if (now_ns > until_ns + OVERRUN_NS && !alone)
            user->next_slice_ns = now_ns + (now_ns - until_ns);
    }
    return served;
}

void hub_flush(struct hub *hub)
{
    /* A connection with more to send joins the list again, for the next turn. */
    struct list due;
    list_init(&due);
    list_splice(&due, &hub->unflushed);
    for (struct connection *connection; (connection = list_pop(&due, struct connection, flush_link));)
        connection_flush(connection, !list_empty(&due) || hub->engine->scheduler.express_load > 0);
    list_for_each_safe(struct connection, connection, &hub->closed, link)
        connection_reap(connection);
}

bool hub_is_busy(const struct hub *hub)
{
    list_for_each(struct user, user, &hub->engine->users.all, link)
        if (!list_empty(&user->ready_connections))
            return true;
    return !list_empty(&hub->unflushed);
}

void hub_tick(struct hub *hub)
{
    uint64_t now_ns = clock_ns();
    list_for_each_safe(struct connection, connection, &hub->connections, link)
        connection_check_stall(connection, now_ns);
    /* What one user gives back wakes only that user's connections, so those held up by a shared limit get
     * their chance here. */
    list_for_each(struct user, user, &hub->engine->users.all, link)
        hub_unblock(user);
}

void hub_refuse_jobs(struct hub *hub)
{
    list_for_each(struct connection, connection, &hub->connections, link)
        jobs_stop_unstarted(&connection->session, &hub->engine->refusal);
}

bool hub_owes_replies(const struct hub *hub)
{
    list_for_each(struct connection, connection, &hub->connections, link)
        if (connection_owes_replies(connection))
            return true;
    return false;
}

void hub_close_all(struct hub *hub)
{
    list_for_each_safe(struct connection, connection, &hub->connections, link)
        connection_close(connection);
}
