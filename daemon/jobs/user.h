/* Users, and what each may hold. Everything that a client can make the daemon keep is charged to its uid.
 * Like all of jobs/, this is for the loop thread only. */
#pragma once

#include "daemon/base/errand.h"
#include "daemon/jobs/admission.h"
#include "daemon/jobs/fair_queue.h"
#include "daemon/jobs/registry.h"
#include "daemon/settings.h"

enum resource {
    RES_MEMORY,        /* bytes of buffers and of running jobs */
    RES_MAPPED,        /* bytes of mapped regions */
    RES_IMPORTED,      /* bytes of device regions */
    RES_REQUEST_BYTES, /* of large messages on their way in, and of what pending jobs keep of theirs */
    RES_REPLY_BYTES,   /* unsent, or promised to running jobs */
    RES_DECODING,      /* bytes of host memory for files that are being decoded there */
    RES_CONNECTIONS,
    RES_DESCRIPTORS,
    RES_REQUESTS, /* pending */
    RES_BUFFERS,
    RES_REGIONS,
    RES_COUNT
};

struct users {
    struct list all;
    struct mailbox *mailbox;
    uint64_t used[RES_COUNT], limit[RES_COUNT]; /* for all users together */
    uint64_t user_limit[RES_COUNT];
};

struct user {
    struct list link;
    struct users *users;
    uid_t uid;
    bool privileged;
    uint64_t used[RES_COUNT];
    size_t sessions;
    struct registry named_buffers;

    struct errand_queue file_calls, mappings, compiles, queries, plans, decoders;
    struct list decoding_jobs; /* with files still to start, oldest first */
    unsigned decoding_files;

    uint64_t unmapping_bytes;     /* detached, but still charged */
    struct list deferred_regions; /* that will fit once those are not */

    struct user_queue queues[CLASS_COUNT];
    struct memory_waiter memory_waiter;
    unsigned running_file_jobs;

    /* Its connections that have requests to serve, without and with others in progress; and those that wait
     * for it to give something back. */
    struct list waiting_connections, pipelining_connections, blocked_connections;
    uint64_t slice_ns;      /* how long they may take */
    uint64_t next_slice_ns; /* before which none of them is served */
};

void users_init(struct users *users, struct mailbox *mailbox);
/* `descriptors` is how many the daemon can spare for clients. */
void users_set_limits(struct users *users, const struct settings *settings, uint64_t device_bytes,
                      uint64_t descriptors);

struct user *users_find(struct users *users, uid_t uid);
/* Adds the user if it is new. NULL if out of memory. */
struct user *users_get(struct users *users, uid_t uid);
/* Forgets those that hold nothing. */
void users_sweep(struct users *users);

static inline bool user_has_requests(const struct user *user)
{
    return !list_empty(&user->waiting_connections) || !list_empty(&user->pipelining_connections);
}

/* The most that the user could ever hold. */
uint64_t quota_limit(const struct user *user, enum resource resource);
bool quota_has_room(const struct user *user, enum resource resource, uint64_t amount);

/* Fails with too_large or no_memory, and then charges nothing. */
int quota_charge(struct user *user, enum resource resource, uint64_t amount, struct error *err);

/* For what has been admitted, or is there already. */
static inline void quota_force(struct user *user, enum resource resource, uint64_t amount)
{
    user->used[resource] += amount;
    user->users->used[resource] += amount;
}

static inline void quota_refund(struct user *user, enum resource resource, uint64_t amount)
{
    user->used[resource] -= amount;
    user->users->used[resource] -= amount;
}

/* Closes a descriptor charged to the user. Even that can hang, so it happens off the loop. */
void user_close_descriptor(struct user *user, int fd);
