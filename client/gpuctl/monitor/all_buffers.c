#include "client/gpuctl/monitor/all_buffers.h"

#include "client/gpuctl/monitor/show.h"
#include "client/gpuctl/monitor/table.h"

#include <inttypes.h>

static int ask_buffers(struct gpujob *gpu, uint64_t uid, struct gpujob_reply **reply)
{
    struct gpujob_error cause;
    struct gpujob_params *params = or_exit(gpujob_params_new());
    gpujob_params_int(params, "uid", (int64_t)uid);
    int code = gpujob_call(gpu, "buffers", params, reply, &cause);
    gpujob_params_free(params);
    if (code == GPUJOB_DENIED)
        return fail(EXIT_FAILED, "--all is for root and the daemon's user; leave it out to list your own");
    return code ? report_daemon_error(NULL, &cause) : 0;
}

static int add_named(struct table *table, struct gpujob *gpu, uint64_t uid)
{
    struct gpujob_reply *reply;
    int status = ask_buffers(gpu, uid, &reply);
    for (size_t i = 0; status == 0 && i < gpujob_value_count(reply->result); i++) {
        const struct gpujob_value *buffer = gpujob_value_at(reply->result, i);
        struct array_type type;
        char shape_text[SHAPE_TEXT_SIZE];
        value_type(buffer, &type);
        table_add(table, "%s", show_user(uid).text);
        table_add(table, "%" PRIu64, uid);
        table_add(table, "%s", value_text(buffer, "buffer"));
        table_add(table, "%s", value_text(buffer, "dtype"));
        table_add(table, "%" PRIu64, value_uint(buffer, "bytes"));
        table_add(table, "%s", shape_format(shape_text, &type));
    }
    gpujob_reply_free(reply);
    return status;
}

/* Only its own connection can list an unnamed buffer, so they are summed. */
static void add_unnamed(struct table *table, const struct gpujob_value *clients, uint64_t uid)
{
    for (size_t i = 0; i < gpujob_value_count(clients); i++) {
        const struct gpujob_value *client = gpujob_value_at(clients, i);
        if (value_uint(client, "uid") != uid || value_uint(client, "buffers") == 0)
            continue;
        table_add(table, "%s", show_user(uid).text);
        table_add(table, "%" PRIu64, uid);
        table_add(table, "(%" PRIu64 " unnamed, of %s, pid %" PRIu64 ")", value_uint(client, "buffers"),
                  value_text(client, "name"), value_uint(client, "pid"));
        table_add(table, "-");
        table_add(table, "%" PRIu64, value_uint(client, "bytes"));
        table_add(table, "-");
    }
}

static int print_everyones(struct gpujob *gpu, const struct gpujob_value *daemon)
{
    static const struct column columns[] = {{"USER", ALIGN_LEFT},
                                            {"UID", ALIGN_RIGHT},
                                            {"NAME", ALIGN_LEFT},
                                            {"DTYPE", ALIGN_LEFT},
                                            {"BYTES", ALIGN_RIGHT},
                                            {"SHAPE", ALIGN_LEFT},
                                            {0}};
    const struct gpujob_value *users = gpujob_value_get(daemon, "users");
    struct table table;
    table_begin(&table, columns);
    int status = 0;
    for (size_t i = 0; status == 0 && i < gpujob_value_count(users); i++) {
        uint64_t uid = value_uint(gpujob_value_at(users, i), "uid");
        status = add_named(&table, gpu, uid);
        add_unnamed(&table, gpujob_value_get(daemon, "clients"), uid);
    }
    table_end(&table, stdout);
    return status;
}

int all_buffers_print(const struct invocation *call)
{
    struct gpujob *gpu;
    struct gpujob_reply *daemon = NULL;
    struct gpujob_error cause;
    int status = connect_daemon(call, 0, &gpu);
    /* The unprivileged would be shown their own as if they were all. Asking for root's refuses them. */
    if (status == 0)
        status = ask_buffers(gpu, 0, NULL);
    if (status == 0 && gpujob_call(gpu, "status", NULL, &daemon, &cause))
        status = report_daemon_error(NULL, &cause);
    if (status == 0)
        status = print_everyones(gpu, daemon->result);
    gpujob_reply_free(daemon);
    gpujob_close(gpu);
    return status;
}
