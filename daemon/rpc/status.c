#include "daemon/rpc/status.h"

#include "daemon/metrics/counters.h"
#include "daemon/metrics/gpu_monitor.h"
#include "daemon/metrics/joblog.h"
#include "daemon/rpc/connection.h"
#include "protocol/pack.h"

#include <stdlib.h>
#include <unistd.h>

enum { MAX_LISTED_CLIENTS = 256 };

static bool may_see(const struct user *viewer, uid_t uid)
{
    return viewer->privileged || uid == viewer->uid;
}

static int heavier_first(const void *left, const void *right)
{
    const struct session *a = *(const struct session *const *)left,
                         *b = *(const struct session *const *)right;
    if (a->busy_ns != b->busy_ns)
        return a->busy_ns > b->busy_ns ? -1 : 1;
    return (a->job_count < b->job_count) - (a->job_count > b->job_count);
}

static void pack_client(const struct session *session, msgpack_packer *packer)
{
    msgpack_pack_map(packer, 9);
    pack_key_int(packer, "pid", session->pid);
    pack_key_uint(packer, "uid", session->user->uid);
    pack_key_string(packer, "name", session->name);
    pack_key_uint(packer, "buffers", session->buffers.count);
    pack_key_uint(packer, "bytes", session->buffers.bytes);
    pack_key_uint(packer, "queued", session->job_count - session->running_count);
    pack_key_uint(packer, "running", session->running_count);
    pack_key_uint(packer, "jobs", session->jobs_run);
    pack_key_uint(packer, "busy_us", session->busy_ns / NS_PER_US);
}

static void pack_clients(struct rpc *rpc, const struct user *viewer, msgpack_packer *packer)
{
    size_t count = 0;
    const struct session **sessions = malloc(rpc->engine->users.used[RES_CONNECTIONS] * sizeof(void *));
    list_for_each(struct connection, connection, &rpc->connections, link)
        if (sessions && may_see(viewer, connection->session.user->uid))
            sessions[count++] = &connection->session;
    if (count > 1)
        qsort(sessions, count, sizeof(void *), heavier_first);

    count = MIN(count, MAX_LISTED_CLIENTS);
    pack_key_array(packer, "clients", count);
    for (size_t i = 0; i < count; i++)
        pack_client(sessions[i], packer);
    free(sessions);
}

/* Named buffers belong to no connection, so they show only here. */
static void pack_users(const struct users *users, const struct user *viewer, msgpack_packer *packer)
{
    size_t count = 0;
    list_for_each(struct user, user, &users->all, link)
        count += may_see(viewer, user->uid);
    pack_key_array(packer, "users", count);
    list_for_each(struct user, user, &users->all, link) {
        if (!may_see(viewer, user->uid))
            continue;
        msgpack_pack_map(packer, 8);
        pack_key_uint(packer, "uid", user->uid);
        pack_key_uint(packer, "connections", user->used[RES_CONNECTIONS]);
        pack_key_uint(packer, "buffers", user->used[RES_BUFFERS]);
        pack_key_uint(packer, "bytes", user->used[RES_MEMORY]);
        pack_key_uint(packer, "regions", user->used[RES_REGIONS]);
        pack_key_uint(packer, "mapped_bytes", user->used[RES_MAPPED]);
        pack_key_uint(packer, "device_region_bytes", user->used[RES_IMPORTED]);
        pack_key_uint(packer, "request_bytes", user->used[RES_REQUEST_BYTES]);
    }
}

static void add_sessions(struct tallies *tallies, struct list *connections, bool by_name)
{
    list_for_each(struct connection, connection, connections, link) {
        const struct session *session = &connection->session;
        tallies_add(tallies, session->user->uid, by_name ? session->name : "", session->jobs_run,
                    session->busy_ns);
    }
}

static void pack_tallies(const char *key, const struct tallies *tallies, bool by_name,
                         const struct user *viewer, msgpack_packer *packer)
{
    const struct tally *end = tallies->all + tallies->count;
    uint64_t now = clock_ns();
    size_t count = 0;
    for (const struct tally *tally = tallies->all; tally < end; tally++)
        count += may_see(viewer, tally->uid);
    pack_key_array(packer, key, count);
    for (const struct tally *tally = tallies->all; tally < end; tally++) {
        if (!may_see(viewer, tally->uid))
            continue;
        msgpack_pack_map(packer, by_name ? 5 : 3);
        pack_key_uint(packer, "uid", tally->uid);
        pack_key_uint(packer, "jobs", tally->jobs);
        pack_key_uint(packer, "busy_us", tally->busy_ns / NS_PER_US);
        if (by_name) {
            pack_key_string(packer, "name", tally->name);
            pack_key_uint(packer, "age_us", (now - tally->updated_ns) / NS_PER_US);
        }
    }
}

/* A connection is open, then closed, then freed, and counts once all the while, so that no sum falls. */
static void pack_usage(struct rpc *rpc, const struct user *viewer, msgpack_packer *packer)
{
    struct tallies sums = rpc->gone_clients;
    add_sessions(&sums, &rpc->closed, true);
    pack_tallies("gone", &sums, true, viewer, packer);

    sums = rpc->gone_users;
    add_sessions(&sums, &rpc->closed, false);
    add_sessions(&sums, &rpc->connections, false);
    pack_tallies("usage", &sums, false, viewer, packer);
}

static void pack_streams(const struct scheduler *scheduler, msgpack_packer *packer)
{
    pack_key_array(packer, "streams", scheduler->stream_count + 1);
    for (unsigned i = 0; i <= scheduler->stream_count; i++) {
        msgpack_pack_map(packer, 2);
        pack_key_uint(packer, "jobs", scheduler->streams[i].jobs);
        pack_key_uint(packer, "busy_us", scheduler->streams[i].busy_ns / NS_PER_US);
    }
}

static void pack_features(const struct engine *engine, msgpack_packer *packer)
{
    pack_key_array(packer, "features", !engine->jpeg_is_off + engine->device->can_import);
    if (!engine->jpeg_is_off)
        pack_string(packer, "jpeg");
    if (engine->device->can_import)
        pack_string(packer, "device_regions");
}

void status_pack(struct rpc *rpc, const struct user *viewer, msgpack_packer *packer)
{
    struct engine *engine = rpc->engine;
    uint64_t running = engine->scheduler.running_count;
    scheduler_count_running(&engine->scheduler);
    msgpack_pack_map(packer, 20);
    pack_key_string(packer, "version", GPUJOB_VERSION);
    pack_key_uint(packer, "protocol", PROTOCOL_VERSION);
    pack_key_int(packer, "pid", getpid());
    pack_key_uint(packer, "uptime_s", (clock_ns() - rpc->started_ns) / NS_PER_S);
    pack_key_string(packer, "backend", engine_backend(engine));
    pack_key_bool(packer, "stopping", engine->refusal.code != ERR_NONE);
    pack_string(packer, "device");
    gpu_monitor_pack_device(rpc->monitor, engine->device->name, engine->device->uuid,
                            engine->device->gpu_unused, packer);
    pack_features(engine, packer);
    pack_string(packer, "inherited");
    inherited_pack(packer);

    pack_key_map(packer, "memory", 4);
    pack_key_uint(packer, "limit", engine->users.limit[RES_MEMORY]);
    pack_key_uint(packer, "user_limit", quota_limit(viewer, RES_MEMORY));
    pack_key_uint(packer, "used", engine->users.used[RES_MEMORY]);
    pack_key_uint(packer, "reserved", engine->device->reserved_bytes);

    pack_streams(&engine->scheduler, packer);
    pack_string(packer, "jobs");
    counters_pack_jobs(engine->counters, engine->job_count - running, running, packer);
    pack_key_map(packer, "jpeg", 2);
    pack_key_uint(packer, "gpu", engine->files_by_gpu);
    pack_key_uint(packer, "host", engine->files_by_host);
    pack_string(packer, "ops");
    counters_pack_ops(engine->counters, packer);
    pack_string(packer, "log");
    joblog_pack_status(engine->log, packer);
    pack_key_uint(packer, "connections", engine->users.used[RES_CONNECTIONS]);
    pack_clients(rpc, viewer, packer);
    pack_users(&engine->users, viewer, packer);
    pack_usage(rpc, viewer, packer);
}
