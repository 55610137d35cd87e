#include "daemon/rpc/failed_names.h"

#include <stdlib.h>
#include <sys/ioctl.h>

struct failed_name {
    struct registry_entry entry;
    uint64_t until; /* in the connection's input */
};

#define UNSETTLED UINT64_MAX

static void forget(struct connection *connection, struct registry_entry *entry)
{
    registry_remove(&connection->failed_names, entry);
    quota_refund(connection_user(connection), RES_REQUEST_BYTES, sizeof(struct failed_name));
    free(entry);
}

void failed_names_remove(struct connection *connection, const struct registry_entry *name)
{
    struct registry_entry *entry = registry_find(&connection->failed_names, name);
    if (entry)
        forget(connection, entry);
}

void failed_names_add(struct connection *connection, const struct registry_entry *name)
{
    struct failed_name *failed = name->name[0] && !connection->input_ended ? malloc(sizeof *failed) : NULL;
    if (!failed)
        return;
    failed_names_remove(connection, name);
    *failed = (struct failed_name){*name, UNSETTLED};
    if (!registry_put(&connection->failed_names, &failed->entry, &(struct registry_entry *){NULL})) {
        free(failed);
        return;
    }
    quota_force(connection_user(connection), RES_REQUEST_BYTES, sizeof *failed);
    connection->holds_replies = true;
    if (!connection->fetching)
        failed_names_settle(connection);
}

void failed_names_settle(struct connection *connection)
{
    int unread = 0;
    ioctl(connection->fd, FIONREAD, &unread);
    struct list *entries = &connection->failed_names.entries;
    for (struct list *node = entries->prev; node != entries; node = node->prev) {
        struct failed_name *failed = container_of(node, struct failed_name, entry.link);
        if (failed->until != UNSETTLED)
            break;
        failed->until = connection->received_bytes + (uint64_t)unread;
    }
    connection->holds_replies = false;
}

static int check_sources(const struct registry *failed, const struct source_request *sources, size_t count,
                         struct error *err)
{
    for (const struct source_request *source = sources; source < sources + count; source++)
        if (source->kind == SOURCE_BUFFER && registry_find(failed, &source->buffer))
            return error_set(err, ERR_NOT_FOUND, "the job that was to make \"%s\" failed",
                             source->buffer.name);
    return 0;
}

int failed_names_check(const struct connection *connection, const struct job_request *job, struct error *err)
{
    const struct registry *failed = &connection->failed_names;
    if (failed->count == 0)
        return 0;
    for (const struct source_request *input = job->inputs; input < job->inputs + job->input_count; input++)
        if (input->items && check_sources(failed, input->items, input->item_count, err))
            return err->code;
    return check_sources(failed, job->inputs, job->input_count, err);
}

void failed_names_expire(struct connection *connection, uint64_t position)
{
    list_for_each_safe(struct failed_name, failed, &connection->failed_names.entries, entry.link) {
        if (failed->until > position)
            break;
        forget(connection, &failed->entry);
    }
}
