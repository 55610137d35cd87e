#include "client/gpuctl/monitor/query.h"
#include "client/gpuctl/monitor/table.h"

enum { FLAG_JSON = QUERY_FLAG_COUNT };

static void add_group(struct table *table, const struct gpujob_value *group)
{
    double bytes = value_number(group, "bytes"), busy_us = value_number(group, "busy_us");
    table_add(table, "%s", value_text(group, "ops"));
    table_add(table, "%s", gpujob_value_get(group, "uid") ? show_user(value_uint(group, "uid")).text : "-");
    table_add(table, "%s", show_count(value_number(group, "count")).text);
    table_add(table, "%s", show_count(value_number(group, "failed")).text);
    table_add(table, "%s", show_percentile(group, "p50_us").text);
    table_add(table, "%s", show_percentile(group, "p99_us").text);
    table_add(table, "%s", show_duration(busy_us).text);
    table_add(table, "%s", show_bytes(bytes).text);
    if (bytes > 0 && busy_us > 0)
        table_add(table, "%.2f", bytes / busy_us / 1e3);
    else
        table_add(table, "-");
}

static void print_table(const struct gpujob_value *groups)
{
    static const struct column columns[] = {{"OPS", ALIGN_LEFT},   {"USER", ALIGN_LEFT},
                                            {"JOBS", ALIGN_RIGHT}, {"FAILED", ALIGN_RIGHT},
                                            {"P50", ALIGN_RIGHT},  {"P99", ALIGN_RIGHT},
                                            {"BUSY", ALIGN_RIGHT}, {"COPIED", ALIGN_RIGHT},
                                            {"GB/S", ALIGN_RIGHT}, {0}};
    struct table table;
    table_begin(&table, columns);
    for (size_t i = 0; i < gpujob_value_count(groups); i++)
        add_group(&table, gpujob_value_at(groups, i));
    table_end(&table, stdout);
}

static int run_stats(const struct invocation *call)
{
    struct gpujob_reply *reply;
    int failure = query_stats(call, &reply);
    if (failure)
        return failure;
    if (call->values[FLAG_JSON]) {
        value_write_json(stdout, reply->result);
        putchar('\n');
    } else {
        print_table(reply->result);
    }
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
