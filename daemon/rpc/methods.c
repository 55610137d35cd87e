#include "daemon/rpc/methods.h"

#include "daemon/jobs/buffer.h"
#include "daemon/jobs/region.h"
#include "daemon/rpc/calls.h"
#include "daemon/rpc/decode_job.h"
#include "daemon/rpc/decode_source.h"
#include "daemon/rpc/decode_step.h"
#include "daemon/rpc/failed_names.h"
#include "daemon/rpc/job_control.h"
#include "daemon/rpc/reply.h"
#include "daemon/rpc/status.h"
#include "protocol/pack.h"
#include "protocol/unpack.h"

#include <inttypes.h>

enum { MAX_PENDING_REQUESTS = 1024 }; /* on one connection */
/* Each name in a batch is compared with those that pending jobs are making, so the longest requests wait for
 * fewer. */
enum { MAX_PENDING_TIMES_ELEMENTS = 1 << 22 };

/* A batch's plans take hundreds of times the bytes of its message, so only a request this short is cheap. */
enum { MAX_CHEAP_ELEMENTS = 512 };

/* A connection's only request goes ahead of its user's limits, so that the others cannot shut it out.
 * Messages alone never take twice the room, so past that there are jobs that will give some back. */
static bool may_go_ahead(const struct connection *connection)
{
    const struct user *user = connection->session.user;
    const struct users *all = user->users;
    return user->used[RES_REQUESTS] < 2 * quota_limit(user, RES_REQUESTS) &&
           (connection->inbox.frame.elements <= MAX_CHEAP_ELEMENTS ||
            (user->used[RES_REQUEST_BYTES] < 2 * quota_limit(user, RES_REQUEST_BYTES) &&
             all->used[RES_REQUEST_BYTES] < 2 * all->limit[RES_REQUEST_BYTES]));
}

static bool may_queue(const struct connection *connection)
{
    const struct user *user = connection->session.user;
    size_t pending = connection_pending(connection);
    return (pending == 0 && may_go_ahead(connection)) ||
           (pending < MAX_PENDING_REQUESTS &&
            pending * connection->inbox.frame.elements <= MAX_PENDING_TIMES_ELEMENTS &&
            quota_has_room(user, RES_REQUESTS, 1) && quota_has_room(user, RES_REQUEST_BYTES, 0));
}

/* The size of an answer is not known until it is made, so they come one at a time. */
static bool may_query(const struct connection *connection)
{
    return !connection->querying && may_queue(connection);
}

static bool names_are_settled(const struct connection *connection)
{
    return list_empty(&connection->session.claims);
}

static int read_params(const struct request *request, const char *const *keys, const msgpack_object **fields,
                       struct error *err)
{
    return unpack_fields(request->params, "params", keys, fields, err);
}

static int read_no_params(const struct request *request, struct error *err)
{
    return read_params(request, (const char *const[]){NULL}, NULL, err);
}

static int start_job(struct connection *connection, enum job_method method, struct request *request,
                     struct error *err)
{
    struct decoded_job decoded;
    struct job_request *job = &decoded.job;
    struct error refusal;
    decode_job(&decoded, method, request, &refusal);
    if (!job->refusal && failed_names_check(connection, job, &refusal))
        job->refusal = &refusal;
    if (method == METHOD_PLAN)
        return job_submit(&connection->session, job, err);
    failed_names_remove(connection, &job->out.buffer);
    int failed = job_submit(&connection->session, job, err);
    if (failed)
        failed_names_add(connection, &job->out.buffer);
    return failed;
}

static int call_submit(struct connection *connection, struct request *request, struct error *err)
{
    return start_job(connection, METHOD_SUBMIT, request, err);
}

static int call_upload(struct connection *connection, struct request *request, struct error *err)
{
    return start_job(connection, METHOD_UPLOAD, request, err);
}

static int call_download(struct connection *connection, struct request *request, struct error *err)
{
    return start_job(connection, METHOD_DOWNLOAD, request, err);
}

static int check_steps(struct connection *connection, const struct request *request, struct error *err)
{
    struct graph_request graph;
    if (decode_check(&graph, request, err) || graph_check(&graph, err))
        return err->code;
    reply_empty(connection, request->id);
    return 0;
}

static int call_plan(struct connection *connection, struct request *request, struct error *err)
{
    return unpack_find(request->params, "inputs") ? check_steps(connection, request, err)
                                                  : start_job(connection, METHOD_PLAN, request, err);
}

static int call_free(struct connection *connection, struct request *request, struct error *err)
{
    const msgpack_object *fields[2];
    struct registry_entry key;
    struct user *owner;
    if (read_params(request, (const char *const[]){"buffer", "uid", NULL}, fields, err) ||
        decode_buffer_key(fields[0], &key, err) || read_user(connection, fields[1], &owner, err) ||
        buffer_free(&connection->session, owner, &key, err))
        return err->code;
    reply_empty(connection, request->id);
    return 0;
}

static int call_buffers(struct connection *connection, struct request *request, struct error *err)
{
    const msgpack_object *uid;
    struct user *owner;
    if (read_params(request, (const char *const[]){"uid", NULL}, &uid, err) ||
        read_user(connection, uid, &owner, err))
        return err->code;
    reply_buffers(connection, request->id, owner);
    return 0;
}

static int call_detach(struct connection *connection, struct request *request, struct error *err)
{
    const msgpack_object *id;
    struct region_range range;
    struct region *region;
    if (read_params(request, (const char *const[]){"region", NULL}, &id, err) ||
        decode_region_range(id, NULL, &range, err) ||
        !(region = region_find(&connection->session, range.region, err)))
        return err->code;
    region_detach(region);
    reply_empty(connection, request->id);
    return 0;
}

static int call_ops(struct connection *connection, struct request *request, struct error *err)
{
    if (read_no_params(request, err))
        return err->code;
    ops_pack(reply_begin(connection, request->id));
    connection_replied(connection);
    return 0;
}

static int call_status(struct connection *connection, struct request *request, struct error *err)
{
    if (read_no_params(request, err))
        return err->code;
    status_pack(connection->rpc, connection->session.user, reply_begin(connection, request->id));
    connection_replied(connection);
    return 0;
}

static int call_stop(struct connection *connection, struct request *request, struct error *err)
{
    const msgpack_object *field;
    bool drain = false;
    if (read_params(request, (const char *const[]){"drain", NULL}, &field, err))
        return err->code;
    if (field && !unpack_bool(field, &drain))
        return unpack_refuse(err, "drain", field, "true or false");
    if (!connection->session.user->privileged)
        return error_set(err, ERR_DENIED, "uid %u may not stop the daemon; root or the daemon's user may",
                         connection->session.user->uid);
    struct rpc *rpc = connection->rpc;
    *(drain ? &rpc->draining : &rpc->stop_requested) = true;
    if (drain && !rpc->engine->refusal.code)
        error_format(&rpc->engine->refusal, ERR_SHUTTING_DOWN,
                     "the daemon is finishing its jobs, and will then stop");
    reply_empty(connection, request->id);
    return 0;
}

static const struct method methods[] = {
    {"submit", call_submit, may_queue}, {"plan", call_plan, may_queue},
    {"upload", call_upload, may_queue}, {"download", call_download, may_queue},
    {"free", call_free, NULL},          {"buffers", call_buffers, names_are_settled},
    {"attach", call_attach, may_queue}, {"detach", call_detach, NULL},
    {"cancel", call_cancel, NULL},      {"ops", call_ops, NULL},
    {"status", call_status, NULL},      {"jobs", call_jobs, may_query},
    {"stats", call_stats, may_query},   {"stop", call_stop, NULL},
    {"active", call_active, NULL},
};

enum { METHOD_COUNT = sizeof methods / sizeof methods[0] };

const struct method *method_find(const msgpack_object *name)
{
    struct text text;
    for (size_t i = 0; i < METHOD_COUNT && unpack_text(name, &text); i++)
        if (text_is(text, methods[i].name))
            return &methods[i];
    return NULL;
}

static int refuse_method(const msgpack_object *name, struct error *err)
{
    const char *names[METHOD_COUNT + 1] = {NULL};
    for (size_t i = 0; i < METHOD_COUNT; i++)
        names[i] = methods[i].name;
    return unpack_refuse_choice(err, "the method", name, names);
}

/* Clients that cannot tell an empty map from an empty list send [[]]. */
static int find_params(const msgpack_object *list, struct request *request, struct error *err)
{
    if (list->type != MSGPACK_OBJECT_ARRAY || list->via.array.size > 1)
        return unpack_refuse(err, "params", list, "a list of one map, or an empty list");
    const msgpack_object *only = list->via.array.size == 1 ? list->via.array.ptr : NULL;
    bool none = !only || only->type == MSGPACK_OBJECT_NIL ||
                (only->type == MSGPACK_OBJECT_ARRAY && only->via.array.size == 0);
    request->params = none ? NULL : only;
    return 0;
}

void method_call(struct connection *connection, const struct method *method, const msgpack_object *message,
                 struct request *request)
{
    const msgpack_object *parts = message->via.array.ptr;
    struct error err;
    if (!method ? refuse_method(&parts[2], &err)
                : find_params(&parts[3], request, &err) || method->call(connection, request, &err))
        reply_error(connection, request->id, &err);
}
