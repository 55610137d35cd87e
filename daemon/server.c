#include "daemon/server.h"

#include "daemon/metrics/joblog.h"
#include "daemon/systemd.h"
#include "kernels/runtime/workers.h"

#include <dirent.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum { TICK_MS = 1000, ENDING_TICK_MS = 10 };

/* Kept from clients, for the job log, compiles and the like. */
enum { RESERVED_DESCRIPTORS = 32 };

/* The most that each later phase of ending may take. */
#define PHASE_NS (2 * NS_PER_S)
#define LOST_PHASE_NS (200 * NS_PER_MS)

/* While a big job runs the loop polls for this long, so that its reply does not wait for the loop to wake. */
#define BUSY_SPIN_NS (2 * NS_PER_MS)
/* A busy loop looks at libuv's own events this often. */
#define UV_INTERVAL_NS (200 * NS_PER_US)

enum phase {
    PHASE_SERVING,
    PHASE_FINISHING_JOBS, /* for as long as they take, unless the device is lost or a second signal comes */
    PHASE_SENDING_REPLIES,
    PHASE_RELEASING,
};

struct server {
    uv_loop_t loop;
    struct engine engine;
    struct rpc rpc;
    struct listener *listener;
    struct settings *settings;
    int argc;
    char **argv;
    uint64_t descriptors; /* for clients */

    uv_prepare_t prepare;
    uv_idle_t spin;
    uv_timer_t tick, watchdog;
    uv_signal_t signals[3];
    bool may_spin;
    uint64_t active_ns; /* when a turn last had work */

    enum phase phase;
    uint64_t phase_ns;
    bool impatient;
};

static bool device_is_lost(const struct server *server)
{
    return server->engine.refusal.code == ERR_DEVICE_LOST;
}

static void enter_phase(struct server *server, enum phase phase)
{
    server->phase = phase;
    server->phase_ns = clock_ns();
}

static void do_nothing(uv_timer_t *timer)
{
    (void)timer;
}

static void begin_ending(struct server *server)
{
    listener_stop(server->listener);
    if (device_is_lost(server)) {
        log_line("device lost: %s", server->engine.refusal.message);
    } else {
        error_format(&server->engine.refusal, ERR_SHUTTING_DOWN, "the daemon is stopping; start it again");
        systemd_notify("STOPPING=1");
        listener_close(server->listener);
    }
    rpc_refuse_jobs(&server->rpc);
    uv_timer_start(&server->tick, do_nothing, ENDING_TICK_MS, ENDING_TICK_MS);
    enter_phase(server, PHASE_FINISHING_JOBS);
}

static void advance_ending(struct server *server)
{
    bool lost = device_is_lost(server);
    bool overdue = clock_ns() - server->phase_ns > (lost ? LOST_PHASE_NS : PHASE_NS);
    if (server->phase == PHASE_FINISHING_JOBS &&
        (server->engine.job_count == 0 || server->impatient || (lost && overdue))) {
        if (lost)
            rpc_give_up_on_jobs(&server->rpc);
        enter_phase(server, PHASE_SENDING_REPLIES);
    } else if (server->phase == PHASE_SENDING_REPLIES && (overdue || !rpc_owes_replies(&server->rpc))) {
        rpc_close_all(&server->rpc);
        engine_drop_buffers(&server->engine);
        enter_phase(server, PHASE_RELEASING);
    } else if (server->phase == PHASE_RELEASING && (overdue || lost || engine_is_quiet(&server->engine))) {
        uv_stop(&server->loop);
    }
}

static void keep_polling(uv_idle_t *idle)
{
    (void)idle;
}

static void start_jobs(struct server *server)
{
    if (server->phase == PHASE_SERVING && (server->rpc.stop_requested || device_is_lost(server)))
        begin_ending(server);
    scheduler_dispatch(&server->engine);
}

/* Returns whether the next turn should come at once. */
static bool take_turn(struct server *server, uint64_t now_ns)
{
    struct engine *engine = &server->engine;
    bool had_work = mailbox_deliver(&engine->mailbox);
    start_jobs(server); /* so that the streams work while requests are read */
    had_work |= rpc_serve(&server->rpc);
    server->rpc.stop_requested |= server->rpc.draining && engine->job_count == 0;
    start_jobs(server);
    rpc_flush(&server->rpc);
    if (server->phase != PHASE_SERVING)
        advance_ending(server);

    if (had_work)
        server->active_ns = now_ns;
    /* On the CPU, the job could use the core. */
    bool awaits_gpu = engine->scheduler.running_count > 0 && engine->device->target.backend == BACKEND_CUDA;
    return rpc_is_busy(&server->rpc) || engine->scheduler.awake ||
           (server->may_spin && now_ns - server->active_ns < (awaits_gpu ? BUSY_SPIN_NS : SPIN_NS));
}

/* Runs before each of libuv's polls. Its events only take notes; the work is done here, in batches. */
static void on_prepare(uv_prepare_t *prepare)
{
    struct server *server = prepare->loop->data;
    uint64_t now_ns = clock_ns(), until_ns = now_ns + UV_INTERVAL_NS;
    bool is_busy;
    while ((is_busy = take_turn(server, now_ns)) && (now_ns = clock_ns()) < until_ns)
        continue;
    if (is_busy || !mailbox_allow_sleep(&server->engine.mailbox))
        uv_idle_start(&server->spin, keep_polling);
    else
        uv_idle_stop(&server->spin);
}

static bool is_unused(const struct server *server)
{
    const uint64_t *used = server->engine.users.used;
    return used[RES_CONNECTIONS] == 0 && used[RES_BUFFERS] == 0;
}

static void on_tick(uv_timer_t *tick)
{
    struct server *server = tick->loop->data;
    listener_tick(server->listener);
    rpc_tick(&server->rpc);
    engine_tick(&server->engine);
    if (scheduler_is_stuck(&server->engine.scheduler))
        error_format(&server->engine.refusal, ERR_DEVICE_LOST,
                     "the GPU has stopped answering; the daemon is restarting, so reconnect");

    if (server->listener->replaced && server->engine.users.used[RES_CONNECTIONS] == 0) {
        log_line("another daemon now listens on %s; exiting", server->listener->file.address.sun_path);
        server->rpc.stop_requested = true;
    }
    if (!is_unused(server))
        server->rpc.used_ns = clock_ns();
    if (server->settings->idle_exit_s == 0 ||
        clock_ns() - server->rpc.used_ns < server->settings->idle_exit_s * NS_PER_S)
        return;
    listener_accept(server->listener);
    if (is_unused(server)) {
        log_line("unused for %u s; exiting", server->settings->idle_exit_s);
        server->rpc.stop_requested = true;
    }
}

static void on_watchdog(uv_timer_t *watchdog)
{
    struct server *server = watchdog->loop->data;
    if (!scheduler_is_stuck(&server->engine.scheduler))
        systemd_notify("WATCHDOG=1");
}

static void apply_limits(struct server *server)
{
    struct engine *engine = &server->engine;
    users_set_limits(&engine->users, server->settings, engine->device->memory_bytes, server->descriptors);
    engine->jpeg_is_off = server->settings->jpeg_is_off;
    joblog_set_limit(engine->log, server->settings->history_limit);
    scheduler_wake(&engine->scheduler);
}

static void reload(struct server *server)
{
    struct settings settings;
    enum command command;
    struct error err;
    char state[64];
    snprintf(state, sizeof state, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_ns() / NS_PER_US);
    systemd_notify(state);
    if (settings_load(&settings, &command, server->argc, server->argv, &err)) {
        log_line("not reloaded: %s", err.message);
    } else {
        settings_take_limits(server->settings, &settings);
        apply_limits(server);
        log_line("reloaded the limits");
    }
    systemd_notify("READY=1");
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->loop->data;
    if (number == SIGHUP && server->phase == PHASE_SERVING) {
        reload(server);
    } else if (number != SIGHUP) {
        server->impatient = server->rpc.stop_requested;
        server->rpc.stop_requested = true;
    }
}

static _Atomic bool stopped_after_loop;

static void on_signal_after_loop(int number)
{
    (void)number;
    stopped_after_loop = true;
}

static void handle_stop_signals(void (*handler)(int))
{
    signal(SIGTERM, handler);
    signal(SIGINT, handler);
}

/* Finishes the log, and returns whether to start again. Once the loop has ended, libuv's handler would
 * swallow a signal to stop; and from here on one ends the process, as it does while the daemon starts. */
static bool finish_after_loss(struct server *server)
{
    handle_stop_signals(on_signal_after_loop);
    uv_run(&server->loop, UV_RUN_NOWAIT); /* for one that libuv has caught already */
    joblog_finish(server->engine.log);
    handle_stop_signals(SIG_DFL);
    return !server->rpc.stop_requested && !stopped_after_loop;
}

static uint64_t count_descriptors_for_clients(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t taken = RESERVED_DESCRIPTORS;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        taken++;
    if (folder)
        closedir(folder);
    return limit.rlim_cur > taken + 2 ? limit.rlim_cur - taken : 2;
}

void server_defer_reloads(void)
{
    sigset_t hangup;
    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    pthread_sigmask(SIG_SETMASK, &hangup, NULL);
}

static void start_handles(struct server *server)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP};
    uv_loop_t *loop = &server->loop;
    for (size_t i = 0; i < sizeof signals / sizeof signals[0]; i++) {
        uv_signal_init(loop, &server->signals[i]);
        uv_signal_start(&server->signals[i], on_signal, signals[i]);
    }
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);

    uv_idle_init(loop, &server->spin);
    uv_prepare_init(loop, &server->prepare);
    uv_prepare_start(&server->prepare, on_prepare);
    uv_timer_init(loop, &server->tick);
    uv_timer_start(&server->tick, on_tick, TICK_MS, TICK_MS);
    uv_timer_init(loop, &server->watchdog);
    if (systemd_watchdog_ms() > 0)
        uv_timer_start(&server->watchdog, on_watchdog, 0, systemd_watchdog_ms());
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

/* Leaves nothing that points to the heap, so that a leak checker sees whatever was not freed. */
static void release_all(struct server *server)
{
    uv_walk(&server->loop, close_handle, NULL);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    joblog_close(server->engine.log);
    rpc_stop(&server->rpc);
    engine_stop(&server->engine);
    uv_loop_close(&server->loop);
    memset(server, 0, sizeof *server);
}

enum server_end server_run(struct listener *listener, struct device *device, struct settings *settings,
                           int argc, char **argv)
{
    static struct server server; /* outlives this call, for threads that are stuck */
    struct error err = {ERR_INTERNAL, "cannot create the event loop"};
    server = (struct server){.listener = listener, .settings = settings, .argc = argc, .argv = argv};
    server.may_spin = workers_available() >= MIN_CORES_TO_SPIN;
    if (uv_loop_init(&server.loop) != 0 ||
        engine_start(&server.engine, &server.loop, device, settings, &err) ||
        rpc_start(&server.rpc, &server.engine, &err) || listener_start(listener, &server.rpc, &err)) {
        log_line("%s", err.message);
        return SERVER_FAILED;
    }
    server.loop.data = &server;
    start_handles(&server);
    server.descriptors = count_descriptors_for_clients();
    apply_limits(&server);

    log_line("listening on %s; back end %s (%s), %u streams, memory limit %" PRIu64 " MiB; job log %s",
             listener->file.address.sun_path, engine_backend(&server.engine), device->name, settings->streams,
             server.engine.users.limit[RES_MEMORY] / MIB, settings->db);
    systemd_notify("READY=1");
    uv_run(&server.loop, UV_RUN_DEFAULT);
    server_defer_reloads();

    bool lost = device_is_lost(&server), quiet = engine_is_quiet(&server.engine);
    if (lost && finish_after_loss(&server))
        return SERVER_LOST_DEVICE;
    if (!lost)
        joblog_finish(server.engine.log);
    if (quiet && !lost) {
        release_all(&server);
    } else if (!lost && engine_has_leaked(&server.engine)) {
        log_line("a client's charge was never refunded, which is a bug");
        return SERVER_FAILED;
    } else {
        /* Exit handlers would wait for the stuck threads, or pull the device from under them. */
        listener_close(listener);
        _exit(0);
    }
    return SERVER_STOPPED;
}
