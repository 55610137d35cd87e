#include "daemon/jobs/user.h"

#include "daemon/base/basics.h"
#include "kernels/runtime/workers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* Threads that one user may keep busy with each kind of errand. */
enum { MAX_FILE_CALLS = 4, MAX_MAPPINGS = 4, MAX_COMPILES = 2, MAX_QUERIES = 1 };

static const struct {
    const char *units, *remedy;
} wording[RES_COUNT] = {
    [RES_MAPPED] = {"bytes of mapped regions", "detach a region, or attach an unsealed file"},
    [RES_IMPORTED] = {"bytes of device regions", "detach one"},
    [RES_CONNECTIONS] = {"connections", "close one, or raise max-clients"},
    [RES_DESCRIPTORS] = {"descriptors",
                         "close a connection or a region, or raise the daemon's RLIMIT_NOFILE"},
    [RES_BUFFERS] = {"buffers", "free one"},
    [RES_REGIONS] = {"regions", "detach one"},
};

void users_init(struct users *users, struct mailbox *mailbox)
{
    *users = (struct users){.mailbox = mailbox};
    list_init(&users->all);
}

static void set_limit(struct users *users, enum resource resource, uint64_t each, uint64_t together)
{
    users->user_limit[resource] = each;
    users->limit[resource] = together;
}

void users_set_limits(struct users *users, const struct settings *settings, uint64_t device_bytes,
                      uint64_t descriptors)
{
    uint64_t memory = size_resolve(settings->memory_limit, device_bytes), ram = host_memory_bytes();
    set_limit(users, RES_MEMORY, size_resolve(settings->user_memory_limit, memory), memory);
    set_limit(users, RES_MAPPED, ram / 4, ram / 2);
    /* The memory is the clients' own, and counts once for each connection that attaches it. */
    set_limit(users, RES_IMPORTED, 4 * device_bytes, 16 * device_bytes);
    set_limit(users, RES_REQUEST_BYTES, 256 * MIB, 1 * GIB);
    set_limit(users, RES_REPLY_BYTES, 256 * MIB, 1 * GIB);
    set_limit(users, RES_DECODING, ram / 4, ram / 2);
    set_limit(users, RES_CONNECTIONS, MAX(settings->max_clients / 2, 1), settings->max_clients);
    set_limit(users, RES_DESCRIPTORS, descriptors / 2, descriptors);
    set_limit(users, RES_REQUESTS, 4096, 65536);
    set_limit(users, RES_BUFFERS, 16384, 1 << 20);
    set_limit(users, RES_REGIONS, 1024, 16384);
}

struct user *users_find(struct users *users, uid_t uid)
{
    list_for_each(struct user, user, &users->all, link)
        if (user->uid == uid)
            return user;
    return NULL;
}

struct user *users_get(struct users *users, uid_t uid)
{
    struct user *user = users_find(users, uid);
    if (user || !(user = malloc(sizeof *user)))
        return user;
    *user = (struct user){.users = users, .uid = uid, .privileged = uid == 0 || uid == geteuid()};
    registry_init(&user->named_buffers);
    errand_queue_init(&user->file_calls, users->mailbox, MAX_FILE_CALLS);
    errand_queue_init(&user->mappings, users->mailbox, MAX_MAPPINGS);
    errand_queue_init(&user->compiles, users->mailbox, MAX_COMPILES);
    errand_queue_init(&user->queries, users->mailbox, MAX_QUERIES);
    unsigned half_the_cores = MAX(workers_available() / 2, 2);
    errand_queue_init(&user->plans, users->mailbox, half_the_cores);
    errand_queue_init(&user->decoders, users->mailbox, half_the_cores);
    list_init(&user->decoding_jobs);
    for (int class = 0; class < CLASS_COUNT; class ++)
        user_queue_init(&user->queues[class]);
    list_init(&user->deferred_regions);
    list_init(&user->waiting_connections);
    list_init(&user->pipelining_connections);
    list_init(&user->blocked_connections);
    list_append(&users->all, &user->link);
    return user;
}

/* Each of a user's errands holds a charge until it is done. */
static bool holds_nothing(const struct user *user)
{
    for (int resource = 0; resource < RES_COUNT; resource++)
        if (user->used[resource] > 0)
            return false;
    return user->sessions == 0;
}

void users_sweep(struct users *users)
{
    list_for_each_safe(struct user, user, &users->all, link) {
        if (holds_nothing(user)) {
            list_remove(&user->link);
            free(user);
        }
    }
}

uint64_t quota_limit(const struct user *user, enum resource resource)
{
    uint64_t together = user->users->limit[resource];
    bool exempt = user->privileged && (resource == RES_CONNECTIONS || resource == RES_DESCRIPTORS);
    return exempt ? together : MIN(together, user->users->user_limit[resource]);
}

bool quota_has_room(const struct user *user, enum resource resource, uint64_t amount)
{
    return user->used[resource] + amount <= quota_limit(user, resource) &&
           user->users->used[resource] + amount <= user->users->limit[resource];
}

int quota_charge(struct user *user, enum resource resource, uint64_t amount, struct error *err)
{
    uint64_t limit = quota_limit(user, resource);
    const char *units = wording[resource].units, *remedy = wording[resource].remedy;
    if (amount > limit)
        return error_set(err, ERR_TOO_LARGE, "%" PRIu64 " %s is past a user's limit of %" PRIu64 "; %s",
                         amount, units, limit, remedy);
    if (user->used[resource] + amount > limit)
        return error_set(err, ERR_NO_MEMORY, "uid %u holds %" PRIu64 " %s of the %" PRIu64 " allowed; %s",
                         user->uid, user->used[resource], units, limit, remedy);
    if (!quota_has_room(user, resource, amount))
        return error_set(err, ERR_NO_MEMORY, "clients hold %" PRIu64 " %s of the %" PRIu64 " allowed; %s",
                         user->users->used[resource], units, user->users->limit[resource], remedy);
    quota_force(user, resource, amount);
    return 0;
}

struct closing {
    struct errand errand;
    struct user *user;
    int fd;
};

static void closing_run(struct errand *errand)
{
    close(container_of(errand, struct closing, errand)->fd);
}

static void closing_done(struct errand *errand)
{
    struct closing *closing = container_of(errand, struct closing, errand);
    quota_refund(closing->user, RES_DESCRIPTORS, 1);
    free(closing);
}

void user_close_descriptor(struct user *user, int fd)
{
    struct closing *closing = malloc(sizeof *closing);
    if (!closing) {
        close(fd);
        quota_refund(user, RES_DESCRIPTORS, 1);
        return;
    }
    *closing = (struct closing){.user = user, .fd = fd};
    errand_start(&closing->errand, &user->file_calls, closing_run, closing_done);
}
