/* Everything that jobs share: the device, the users, the scheduler and the records. It knows no sockets. */
#pragma once

#include "daemon/jobs/plan.h"
#include "daemon/jobs/scheduler.h"

enum { IDLE_MEMORY_S = 5 };

struct engine {
    uv_loop_t *loop;
    struct mailbox mailbox;
    struct device *device;
    struct users users;
    struct scheduler scheduler;
    struct plan_cache plans;
    struct counters *counters;
    struct joblog *log;

    /* Sends the reply to a job, from the outcome in its work. It may take a result left on the heap. */
    void (*answer)(struct job *job, const struct job_times *times);

    struct error refusal; /* once set, what every new job fails with */
    bool jpeg_is_off;
    uint64_t files_by_gpu, files_by_host; /* decoded */
    uint64_t last_id, resolves;
    struct list jobs; /* unanswered, oldest first */
    uint64_t job_count;

    struct errand_queue housekeeping; /* gives memory back */
    struct list spares;               /* freed buffers whose memory the next may take, oldest first */
    size_t spare_count;
    uint64_t releasing_bytes;           /* theirs too */
    uint64_t peak_bytes[IDLE_MEMORY_S]; /* in each of the last seconds, the current one first */
    struct errand trim;
    uint64_t trim_to_bytes;
    bool trimming;
};

/* Takes the device. The caller sets `answer` and the users' limits. On failure, only exiting is left. */
int engine_start(struct engine *engine, uv_loop_t *loop, struct device *device,
                 const struct settings *settings, struct error *err);

/* Once every session is gone: frees the named buffers. The engine is quiet when its errands are done. */
void engine_drop_buffers(struct engine *engine);
bool engine_is_quiet(struct engine *engine);
/* Whether it is not quiet although nothing is in progress, which only a leak explains. */
bool engine_has_leaked(struct engine *engine);
/* Once it is quiet. The log is closed apart from this, since that must happen even if it never is. */
void engine_stop(struct engine *engine);

/* Call once a second. */
void engine_tick(struct engine *engine);

/* For a buffer or a region. */
static inline uint64_t engine_new_id(struct engine *engine)
{
    return ++engine->last_id;
}

/* Call when the memory in use has grown. */
static inline void engine_note_memory(struct engine *engine)
{
    engine->peak_bytes[0] = MAX(engine->peak_bytes[0], engine->users.used[RES_MEMORY]);
}

static inline const char *engine_backend(const struct engine *engine)
{
    return engine->device->target.backend == BACKEND_CUDA ? "cuda" : "cpu";
}
