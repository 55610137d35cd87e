#include "daemon/jobs/engine.h"

#include "daemon/base/heap.h"
#include "daemon/base/stock.h"
#include "daemon/jobs/buffer.h"
#include "daemon/metrics/counters.h"
#include "daemon/metrics/joblog.h"

int engine_start(struct engine *engine, uv_loop_t *loop, struct device *device,
                 const struct settings *settings, struct error *err)
{
    /* Ids count on from the time in microseconds, which outruns them, so none is reused after a restart. */
    *engine = (struct engine){.loop = loop, .device = device, .last_id = clock_unix_us()};
    list_init(&engine->jobs);
    list_init(&engine->spares);
    if (mailbox_init(&engine->mailbox, loop) != 0)
        return error_set(err, ERR_INTERNAL, "cannot create the loop's mailbox");
    errand_queue_init(&engine->housekeeping, &engine->mailbox, 1);
    users_init(&engine->users, &engine->mailbox);
    engine->counters = counters_create();
    engine->log = joblog_open(settings->db, settings->history_limit, engine_backend(engine));
    if (!engine->counters || !engine->log)
        return error_host_memory(err);
    return scheduler_start(engine, settings->streams, job_finish, err);
}

void engine_drop_buffers(struct engine *engine)
{
    list_for_each(struct user, user, &engine->users.all, link)
        buffers_free_all(&user->named_buffers);
}

bool engine_is_quiet(struct engine *engine)
{
    buffers_release_spares(engine);
    users_sweep(&engine->users);
    return list_empty(&engine->users.all) && errand_queue_idle(&engine->housekeeping);
}

bool engine_has_leaked(struct engine *engine)
{
    bool is_idle =
        !engine_is_quiet(engine) && engine->job_count == 0 && errand_queue_idle(&engine->housekeeping);
    list_for_each(struct user, user, &engine->users.all, link)
        is_idle &= errand_queue_idle(&user->file_calls) && errand_queue_idle(&user->mappings) &&
                   errand_queue_idle(&user->compiles) && errand_queue_idle(&user->queries) &&
                   errand_queue_idle(&user->plans);
    return is_idle;
}

void engine_stop(struct engine *engine)
{
    scheduler_stop(&engine->scheduler);
    plan_cache_clear(&engine->plans);
    counters_destroy(engine->counters);
    engine->device->ops->close(engine->device);
}

static void trim_run(struct errand *errand)
{
    struct engine *engine = container_of(errand, struct engine, trim);
    if (engine->device->reserved_bytes > engine->trim_to_bytes)
        engine->device->ops->trim(engine->device, engine->trim_to_bytes);
    heap_trim();
}

static void trim_done(struct errand *errand)
{
    container_of(errand, struct engine, trim)->trimming = false;
}

/* Keeps what the last few seconds needed, and gives back the rest. */
static void trim_idle_memory(struct engine *engine)
{
    uint64_t peak = 0;
    for (int i = 0; i < IDLE_MEMORY_S; i++)
        peak = MAX(peak, engine->peak_bytes[i]);
    memmove(&engine->peak_bytes[1], &engine->peak_bytes[0], (IDLE_MEMORY_S - 1) * sizeof peak);
    engine->peak_bytes[0] = engine->users.used[RES_MEMORY];

    /* Pools round sizes up, and trimming to the exact peak would free a block that is about to be reused. */
    uint64_t keep = peak > 0 ? peak + peak / 8 + 64 * MIB : 0;
    if (!engine->trimming) {
        engine->trimming = true;
        engine->trim_to_bytes = keep;
        errand_start(&engine->trim, &engine->housekeeping, trim_run, trim_done);
    }
}

void engine_tick(struct engine *engine)
{
    buffers_release_spares(engine);
    stock_clear();
    trim_idle_memory(engine);
    plan_cache_clear(&engine->plans); /* or its kernels could never be unloaded */
    users_sweep(&engine->users);
}
