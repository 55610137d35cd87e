#include "client/gpuctl/monitor/log_tables.h"
#include "client/gpuctl/monitor/query.h"

enum { FLAG_JSON = QUERY_FLAG_COUNT };

static int run_stats(const struct invocation *call)
{
    struct gpujob_reply *reply;
    int failure = query_stats(call, &reply);
    if (failure)
        return failure;
    if (call->values[FLAG_JSON])
        value_print_json(reply->result);
    else
        log_print_groups(reply->result, SIZE_MAX);
    gpujob_reply_free(reply);
    return EXIT_DONE;
}

const struct command command_stats = {
    .name = "stats",
    .summary = "Sum up the job log by ops and user, the busiest first",
    .description = "P50 and P99 are of the time from request to reply, for jobs that succeeded.\n"
                   "BUSY is time spent copying and running, and GB/S is the bytes copied from and\n"
                   "to the host in that time.\n",
    .examples = "gpuctl stats\n"
                "gpuctl stats --since 10m\n",
    .flags = {QUERY_FLAGS("Only the newest N jobs"), {"json", 0, NULL, "Print the groups as JSON"}},
    .run = run_stats,
};
