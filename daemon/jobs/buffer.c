#include "daemon/jobs/buffer.h"

#include "daemon/base/stock.h"
#include "daemon/jobs/engine.h"

#include <inttypes.h>

/* Giving a block back to the pool, and getting one, costs more than a small job. */
enum { MAX_SPARES = 256, MAX_SPARE_BYTES = 4 << 20 };

static struct buffer *buffer_of(struct registry_entry *entry)
{
    return entry ? container_of(entry, struct buffer, entry) : NULL;
}

static bool is_named(const struct registry_entry *key)
{
    return key->name[0] != '\0';
}

static int refuse_missing(const struct registry_entry *key, struct error *err)
{
    if (is_named(key))
        return error_set(err, ERR_NOT_FOUND, "no buffer is named \"%s\"; `buffers` lists them", key->name);
    return error_set(err, ERR_NOT_FOUND, "this connection has no buffer %" PRIu64 "; `buffers` lists them",
                     key->id);
}

static struct buffer *latest_claim(struct session *session, const struct registry_entry *key)
{
    for (struct list *node = session->claims.prev; node != &session->claims; node = node->prev) {
        struct buffer *claim = container_of(node, struct buffer, entry.link);
        if (strcmp(claim->entry.name, key->name) == 0)
            return claim;
    }
    return NULL;
}

/* Withdraws the claims on a name, oldest first, up to and including `last` (or all). Their jobs still run,
 * but the name will not be theirs. */
static void withdraw_claims(struct session *session, const struct registry_entry *key,
                            const struct buffer *last)
{
    list_for_each_safe(struct buffer, claim, &session->claims, entry.link) {
        if (strcmp(claim->entry.name, key->name) == 0)
            list_remove(&claim->entry.link);
        if (claim == last)
            break;
    }
}

static struct registry *registry_for(struct session *session, struct user *owner,
                                     const struct registry_entry *key)
{
    if (is_named(key))
        return owner ? &owner->named_buffers : NULL;
    return owner == session->user ? &session->buffers : NULL;
}

struct buffer *buffer_get(struct session *session, const struct registry_entry *key, struct error *err)
{
    struct buffer *buffer = is_named(key) ? latest_claim(session, key) : NULL;
    if (!buffer)
        buffer = buffer_of(registry_find(registry_for(session, session->user, key), key));
    if (buffer)
        buffer->references++;
    else
        refuse_missing(key, err);
    return buffer;
}

static void release_run(struct errand *errand)
{
    struct buffer *buffer = container_of(errand, struct buffer, release);
    struct device *device = buffer->engine->device;
    device->ops->release(device, NULL, buffer->memory, buffer->bytes);
}

static void release_done(struct errand *errand)
{
    struct buffer *buffer = container_of(errand, struct buffer, release);
    buffer->engine->releasing_bytes -= buffer->bytes;
    scheduler_wake(&buffer->engine->scheduler);
    stock_give(buffer, sizeof *buffer);
}

static void release(struct buffer *buffer)
{
    errand_start(&buffer->release, &buffer->engine->housekeeping, release_run, release_done);
}

static void keep_spares(struct engine *engine, size_t most)
{
    for (; engine->spare_count > most; engine->spare_count--)
        release(container_of(list_shift(&engine->spares), struct buffer, entry.link));
}

void buffers_release_spares(struct engine *engine)
{
    keep_spares(engine, 0);
}

void *buffers_take_spare(struct engine *engine, uint64_t bytes)
{
    for (struct list *node = engine->spares.prev; node != &engine->spares; node = node->prev) {
        struct buffer *spare = container_of(node, struct buffer, entry.link);
        void *memory = spare->memory;
        if (spare->bytes != bytes)
            continue;
        list_remove(node);
        engine->spare_count--;
        engine->releasing_bytes -= bytes;
        stock_give(spare, sizeof *spare);
        return memory;
    }
    return NULL;
}

void buffer_put(struct buffer *buffer)
{
    if (--buffer->references > 0)
        return;
    quota_refund(buffer->user, RES_BUFFERS, 1);
    if (!buffer->memory) {
        stock_give(buffer, sizeof *buffer);
        return;
    }
    quota_refund(buffer->user, RES_MEMORY, buffer->bytes);
    struct engine *engine = buffer->engine;
    engine->releasing_bytes += buffer->bytes;
    engine->scheduler.memory_is_freed = true;
    scheduler_wake(&engine->scheduler);
    if (buffer->bytes > MAX_SPARE_BYTES) {
        release(buffer);
        return;
    }
    list_append(&engine->spares, &buffer->entry.link);
    engine->spare_count++;
    keep_spares(engine, MAX_SPARES);
}

struct buffer *buffer_begin(struct session *session, const struct registry_entry *key,
                            const struct array_type *type, struct error *err)
{
    if (quota_charge(session->user, RES_BUFFERS, 1, err))
        return NULL;
    struct buffer *buffer = stock_take(sizeof *buffer);
    if (!buffer) {
        quota_refund(session->user, RES_BUFFERS, 1);
        (void)error_host_memory(err);
        return NULL;
    }
    *buffer =
        (struct buffer){.entry = *key, .engine = session->engine, .user = session->user, .references = 1};
    if ((buffer->type_is_known = type != NULL))
        buffer->type = *type;
    list_init(&buffer->entry.link);
    if (is_named(key))
        list_append(&session->claims, &buffer->entry.link);
    else
        buffer->entry.id = engine_new_id(session->engine);
    return buffer;
}

int buffer_complete(struct buffer *buffer, struct session *session, const struct array_type *type,
                    void *memory, uint64_t bytes, struct error *err)
{
    buffer->type = *type;
    buffer->type_is_known = true;
    buffer->entry.bytes = array_bytes(type);
    buffer->memory = memory;
    buffer->bytes = bytes;
    buffer->state = BUFFER_READY;
    quota_force(buffer->user, RES_MEMORY, bytes);
    if (session->closed)
        return error_set(err, ERR_CANCELLED, "the client has gone");
    if (is_named(&buffer->entry)) {
        if (!list_linked(&buffer->entry.link))
            return 0; /* A later request has replaced or freed the name. */
        withdraw_claims(session, &buffer->entry, buffer);
    }

    struct registry_entry *replaced;
    if (!registry_put(registry_for(session, buffer->user, &buffer->entry), &buffer->entry, &replaced))
        return error_host_memory(err);
    buffer->references++;
    if (replaced)
        buffer_put(buffer_of(replaced));
    return 0;
}

bool buffer_fail(struct buffer *buffer, struct session *session)
{
    bool had_name = list_linked(&buffer->entry.link) && latest_claim(session, &buffer->entry) == buffer;
    buffer->state = BUFFER_FAILED;
    list_remove(&buffer->entry.link);
    return had_name;
}

static void unregister(struct registry *registry, struct buffer *buffer)
{
    registry_remove(registry, &buffer->entry);
    buffer_put(buffer);
}

int buffer_free(struct session *session, struct user *owner, const struct registry_entry *key,
                struct error *err)
{
    bool claimed = owner == session->user && is_named(key) && latest_claim(session, key);
    if (claimed)
        withdraw_claims(session, key, NULL);
    struct registry *registry = registry_for(session, owner, key);
    struct buffer *buffer = registry ? buffer_of(registry_find(registry, key)) : NULL;
    if (buffer)
        unregister(registry, buffer);
    return buffer || claimed ? 0 : refuse_missing(key, err);
}

void buffers_free_all(struct registry *registry)
{
    list_for_each_safe(struct buffer, buffer, &registry->entries, entry.link)
        unregister(registry, buffer);
}
