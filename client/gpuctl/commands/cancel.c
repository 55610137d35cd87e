#include "client/gpuctl/connection.h"

#include <inttypes.h>

static int cancel_job(struct gpujob *gpu, uint64_t job)
{
    struct gpujob_reply *reply;
    struct gpujob_error cause;
    struct gpujob_params *params = or_exit(gpujob_params_new());
    gpujob_params_int(params, "job", (int64_t)job);
    int code = gpujob_call(gpu, "cancel", params, &reply, &cause);
    gpujob_params_free(params);
    if (code)
        return report_daemon_error(NULL, &cause);
    bool cancelled = gpujob_value_bool(gpujob_value_get(reply->result, "cancelled"));
    gpujob_reply_free(reply);
    if (cancelled)
        return EXIT_DONE;
    return fail(EXIT_FAILED,
                "job %" PRIu64 " was not cancelled: it has ended, is writing its result, or is not yours",
                job);
}

static int run_cancel(const struct invocation *call)
{
    uint64_t job;
    for (int i = 0; i < call->operand_count; i++)
        if (operand_job(call, i, &job))
            return EXIT_USAGE;

    struct gpujob *gpu;
    int status = connect_daemon(call, GPUJOB_NO_START, &gpu);
    for (int i = 0; i < call->operand_count && status <= EXIT_FAILED; i++) {
        operand_job(call, i, &job);
        int outcome = cancel_job(gpu, job);
        status = outcome ? outcome : status;
    }
    gpujob_close(gpu);
    return status;
}

const struct command command_cancel = {
    .name = "cancel",
    .usage = "JOB...",
    .summary = "Stop jobs that are running or queued",
    .description = "JOB is an id from gpuctl active. Root and the daemon's user may cancel anyone's\n"
                   "jobs, and others their own. A cancelled job has written nothing, so one that has\n"
                   "begun to write its result runs on.\n",
    .examples = "gpuctl cancel 41 42\n",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run_cancel,
};
