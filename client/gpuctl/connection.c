#include "client/gpuctl/connection.h"

#include "protocol/text.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)GPUJOB_NO_DAEMON == (int)ERR_NO_DAEMON, "the library's codes are the protocol's");
_Static_assert((int)GPUJOB_F64 == (int)DTYPE_F64, "the library's dtypes are the protocol's");

int error_from_daemon(struct error *err, const struct gpujob_error *cause)
{
    enum error_code code = cause->code == GPUJOB_TIMEOUT ? ERR_NO_DAEMON : (enum error_code)cause->code;
    return error_set(err, code, "%s", cause->message);
}

int report_daemon_error(const char *subject, const struct gpujob_error *cause)
{
    struct error err;
    error_from_daemon(&err, cause);
    return report_error(subject, &err);
}

static void report_unused_gpu(struct gpujob *gpu)
{
    struct gpujob_reply *status;
    if (gpujob_call(gpu, "status", NULL, &status, NULL))
        return;
    const char *why = value_text(gpujob_value_get(status->result, "device"), "gpu_unused");
    if (*why)
        report("started a daemon on the CPU, though this machine has a GPU: %s", why);
    gpujob_reply_free(status);
}

/* Whether the user's own daemon is wanted, and does not answer. */
static bool must_start_daemon(const struct invocation *call)
{
    const char *named = getenv("GPUJOB_SOCKET");
    if (call->socket || (named && *named))
        return false;
    struct gpujob *probe;
    int code = gpujob_connect(&probe, NULL, GPUJOB_NO_START, NULL);
    gpujob_close(probe);
    return code == GPUJOB_NO_DAEMON;
}

int connect_daemon(const struct invocation *call, unsigned flags, struct gpujob **gpu)
{
    struct gpujob_error cause;
    bool starts = !(flags & GPUJOB_NO_START) && must_start_daemon(call);
    if (gpujob_connect(gpu, call->socket, flags, &cause) == 0) {
        if (starts)
            report_unused_gpu(*gpu);
        return 0;
    }
    return fail(cause.code == GPUJOB_BAD_REQUEST ? EXIT_USAGE : EXIT_NO_DAEMON, "%s", cause.message);
}

int call_daemon(const struct invocation *call, unsigned flags, const char *method,
                const struct gpujob_params *params, struct gpujob_reply **reply)
{
    struct gpujob *gpu;
    struct gpujob_error cause;
    int status = connect_daemon(call, flags, &gpu);
    if (status == 0 && gpujob_call(gpu, method, params, reply, &cause))
        status = report_daemon_error(NULL, &cause);
    gpujob_close(gpu);
    return status;
}

struct gpujob_type type_to_daemon(const struct array_type *type)
{
    struct gpujob_type result = {.dtype = (enum gpujob_dtype)type->dtype, .rank = type->rank};
    memcpy(result.shape, type->shape, sizeof result.shape);
    return result;
}

struct array_type type_from_daemon(const struct gpujob_type *type)
{
    struct array_type result = {.dtype = (enum dtype)type->dtype, .rank = type->rank};
    memcpy(result.shape, type->shape, sizeof result.shape);
    return result;
}

bool value_type(const struct gpujob_value *map, struct array_type *type)
{
    const struct gpujob_value *shape = gpujob_value_get(map, "shape");
    int dtype = text_find(text_of(value_text(map, "dtype")), dtype_names);
    *type = (struct array_type){.dtype = dtype < 0 ? DTYPE_U8 : (enum dtype)dtype};
    for (; type->rank < ARRAY_MAX_RANK && gpujob_value_at(shape, type->rank); type->rank++)
        type->shape[type->rank] = gpujob_value_uint(gpujob_value_at(shape, type->rank));
    return dtype >= 0;
}

const char *value_text(const struct gpujob_value *map, const char *key)
{
    const char *text = gpujob_value_string(gpujob_value_get(map, key));
    return text ? text : "";
}
