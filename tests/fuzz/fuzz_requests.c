/* Feeds bytes to a connection of a daemon on the CPU back end: the wire reader, the methods, planning, and
 * whatever jobs fit a small memory limit. The first byte sets the size of the writes. */
#include "daemon/rpc/connection.h"

#include <stdlib.h>
#include <unistd.h>

static uv_loop_t loop;
static struct engine engine;
static struct rpc rpc;

static void start_daemon(void)
{
    static struct settings settings = {
        .streams = 2,
        .memory_limit.bytes = 256 * KIB,
        .user_memory_limit.percent = 100,
        .db = "/dev/null/jobs.db", /* Jobs go on without a log. */
        .max_clients = 4,
    };
    struct error err;
    struct device *device = cpu_device_open(&err);
    if (!device || uv_loop_init(&loop) || engine_start(&engine, &loop, device, &settings, &err) ||
        rpc_start(&rpc, &engine, &err))
        abort();
    users_set_limits(&engine.users, &settings, device->memory_bytes, 100);
}

/* Returns whether the daemon still has the connection open. */
static bool turn(int client)
{
    char replies[4096];
    uv_run(&loop, UV_RUN_NOWAIT);
    mailbox_deliver(&engine.mailbox);
    rpc_serve(&rpc);
    scheduler_dispatch(&engine);
    rpc_flush(&rpc);
    while (recv(client, replies, sizeof replies, 0) > 0)
        continue;
    return !list_empty(&rpc.connections);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!engine.device)
        start_daemon();
    int ends[2];
    struct error err;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0 ||
        connection_open(&rpc, ends[1], &(struct ucred){.uid = geteuid()}, &err))
        abort();

    for (size_t at = 1; at < size && turn(ends[0]);) {
        ssize_t sent = send(ends[0], data + at, MIN(size - at, (size_t)data[0] * data[0] + 1), MSG_NOSIGNAL);
        at += sent > 0 ? (size_t)sent : 0;
    }
    shutdown(ends[0], SHUT_WR);
    while (turn(ends[0]))
        continue;

    /* A charge that is never refunded keeps this from ending, which the fuzzer reports. */
    engine_drop_buffers(&engine);
    while (!engine_is_quiet(&engine))
        turn(ends[0]);
    close(ends[0]);
    return 0;
}
