/* All the connections, each served in its share of the loop's time. Loop thread only. */
#pragma once

#include "daemon/jobs/engine.h"
#include "daemon/metrics/tallies.h"
#include "daemon/rpc/couriers.h"

#include <msgpack.h>

struct rpc {
    struct engine *engine;
    /* Edge-triggered, so that a connection that is waiting to be served is not reported again and again, as
     * libuv would. The loop watches it as one descriptor. */
    int epoll_fd;
    uv_poll_t poll;
    struct list connections;
    struct list closed;          /* but still referred to */
    struct list unflushed;       /* with replies to send */
    struct list receiving_large; /* oldest first */
    msgpack_zone zone;           /* holds the request being served */
    struct couriers couriers;
    unsigned fetch_count; /* reads that they are making */

    struct tallies gone_clients, gone_users; /* what the connections that were freed had run */
    struct gpu_monitor *monitor;
    uint64_t started_ns;
    uint64_t used_ns; /* when it last had a client */
    bool stop_requested;
    bool draining; /* it is to stop once no job is left */
};

int rpc_start(struct rpc *rpc, struct engine *engine, struct error *err);
/* Once the engine is quiet. */
void rpc_stop(struct rpc *rpc);

/* Gives each user's requests an equal slice of time. Returns whether there were any. */
bool rpc_serve(struct rpc *rpc);
void rpc_flush(struct rpc *rpc);
/* Whether another turn has work to do without any new event. */
bool rpc_is_busy(const struct rpc *rpc);

/* Lets the user's blocked connections try again. */
static inline void rpc_unblock(struct user *user)
{
    list_splice(&user->pipelining_connections, &user->blocked_connections);
}

/* Call once a second. */
void rpc_tick(struct rpc *rpc);

/* Fails every job that has not started, with the engine's refusal. */
void rpc_refuse_jobs(struct rpc *rpc);
/* Answers those that are still running with the same, for when the device will never give them back. */
void rpc_give_up_on_jobs(struct rpc *rpc);
bool rpc_owes_replies(const struct rpc *rpc);
void rpc_close_all(struct rpc *rpc);
