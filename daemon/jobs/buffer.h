/* Arrays that stay on the device. No job changes one. */
#pragma once

#include "daemon/jobs/session.h"
#include "protocol/array.h"

enum buffer_state { BUFFER_MAKING, BUFFER_READY, BUFFER_FAILED };

struct buffer {
    /* In its owner's registry. While it is being made, a named one is on its session's claims instead, until
     * a later request replaces or frees the name. */
    struct registry_entry entry;
    struct engine *engine;
    struct user *user;
    unsigned references; /* one from the registry, and one from each use by a job */
    enum buffer_state state;
    struct array_type type;
    bool type_is_known;    /* always, once it is ready */
    uint64_t last_resolve; /* so that a job that names it often holds it once */
    void *memory;
    uint64_t bytes; /* charged; 0 until it is ready */
    struct errand release;
};

/* What the key means to the session now, which may be a buffer that one of its jobs is still making. The
 * caller gets a reference. */
struct buffer *buffer_get(struct session *session, const struct registry_entry *key, struct error *err);
void buffer_put(struct buffer *buffer);

/* A buffer for a job to make, with one reference. An empty key gets an id. `type` is NULL if it is not known
 * yet. */
struct buffer *buffer_begin(struct session *session, const struct registry_entry *key,
                            const struct array_type *type, struct error *err);
/* Takes over the job's memory and its charge, and gives the buffer to its owner. The memory is taken even on
 * failure. */
int buffer_complete(struct buffer *buffer, struct session *session, const struct array_type *type,
                    void *memory, uint64_t bytes, struct error *err);
/* Returns whether it is what its name meant to the session until now. */
bool buffer_fail(struct buffer *buffer, struct session *session);

/* The `free` method. `owner` is the session's user, or another, or NULL for one that holds
 * nothing. */
int buffer_free(struct session *session, struct user *owner, const struct registry_entry *key,
                struct error *err);

void buffers_free_all(struct registry *registry);

/* Whether its memory comes free once the jobs that use it have ended. */
static inline bool buffer_is_freed(const struct buffer *buffer)
{
    return buffer->state == BUFFER_READY && !list_linked(&buffer->entry.link);
}

/* The memory of a small buffer of just this size that was freed lately, or NULL. */
void *buffers_take_spare(struct engine *engine, uint64_t bytes);
void buffers_release_spares(struct engine *engine);
