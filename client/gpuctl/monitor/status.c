#include "client/gpuctl/monitor/clients.h"
#include "client/gpuctl/monitor/prometheus.h"

enum { FLAG_JSON, FLAG_PROMETHEUS };

enum { CLIENTS_SHOWN = 8, ANSWER_TIMEOUT_MS = 30000 };

/* With a timeout, so that a daemon that is stuck does not collect a process from every scrape. */
static int ask_status(const struct invocation *call, struct gpujob_reply **reply)
{
    struct gpujob *gpu;
    struct gpujob_error cause;
    int failure = connect_daemon(call, GPUJOB_NO_START, &gpu);
    if (failure)
        return failure;
    gpujob_set_timeout(gpu, ANSWER_TIMEOUT_MS);
    if (gpujob_call(gpu, "status", NULL, reply, &cause))
        failure = report_daemon_error(NULL, &cause);
    gpujob_close(gpu);
    return failure;
}

static int run_status(const struct invocation *call)
{
    if (call->values[FLAG_JSON] && call->values[FLAG_PROMETHEUS])
        return fail(EXIT_USAGE, "give --json or --prometheus, not both");
    struct gpujob_reply *reply;
    int failure = ask_status(call, &reply);
    if (call->values[FLAG_PROMETHEUS])
        prometheus_print_up(!failure);
    if (failure)
        return failure;

    if (call->values[FLAG_JSON]) {
        value_print_json(reply->result);
    } else if (call->values[FLAG_PROMETHEUS]) {
        prometheus_print(reply->result);
    } else {
        struct page page = {.out = stdout, .status = reply->result};
        page_print_summary(&page);
        page_print_ops(&page);
        clients_print(&page, CLIENTS_SHOWN);
    }
    gpujob_reply_free(reply);
    return EXIT_DONE;
}

const struct command command_status = {
    .name = "status",
    .summary = "Show the device, its memory, the queue and the heaviest clients",
    .description = "It never starts a daemon, and exits with 3 if none answers. With --prometheus\n"
                   "it then prints only gpujobd_up, as 0.\n",
    .examples = "gpuctl status\n"
                "gpuctl status --prometheus\n",
    .flags = {[FLAG_JSON] = {"json", 0, NULL, "Print all of it as JSON"},
              [FLAG_PROMETHEUS] = {"prometheus", 0, NULL, "Print metrics in Prometheus's text format"}},
    .run = run_status,
};
