/* All the connections, served in turns. Loop thread only. */
#pragma once

#include "daemon/jobs/engine.h"
#include "daemon/rpc/couriers.h"

struct hub {
    struct engine *engine;
    struct list connections;
    struct list closed;          /* but still referred to */
    struct list unflushed;       /* with replies to send */
    struct list receiving_large; /* oldest first */
    msgpack_zone zone;           /* holds the request being served */
    struct couriers couriers;

    struct gpu_monitor *monitor;
    uint64_t started_ns;
    uint64_t used_ns; /* when it last had a client */
    bool stop_requested;
};

int hub_start(struct hub *hub, struct engine *engine, struct error *err);
/* Once the engine is quiet. */
void hub_stop(struct hub *hub);

/* Gives each user's requests an equal slice of time. Returns whether there were any. */
bool hub_serve(struct hub *hub);
void hub_flush(struct hub *hub);
/* Whether another turn has work to do without any new event. */
bool hub_is_busy(const struct hub *hub);

/* Lets the user's blocked connections try again. */
static inline void hub_unblock(struct user *user)
{
    list_splice(&user->ready_connections, &user->blocked_connections);
}

/* Call once a second. */
void hub_tick(struct hub *hub);

/* Fails every job that has not started, with the engine's refusal. */
void hub_refuse_jobs(struct hub *hub);
bool hub_owes_replies(const struct hub *hub);
void hub_close_all(struct hub *hub);
