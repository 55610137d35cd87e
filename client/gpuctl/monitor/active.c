#include "client/gpuctl/monitor/active.h"

#include "client/gpuctl/monitor/query.h"
#include "client/gpuctl/monitor/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FLAG_USER, FLAG_LIMIT, FLAG_JSON };

enum { DEFAULT_JOBS = 100 };

int active_ask(struct gpujob *gpu, int64_t uid, uint64_t limit, struct gpujob_reply **reply,
               struct gpujob_error *cause)
{
    struct gpujob_params *params = or_exit(gpujob_params_new());
    gpujob_params_int(params, "limit", (int64_t)limit);
    if (uid >= 0)
        gpujob_params_int(params, "uid", uid);
    int code = gpujob_call(gpu, "active", params, reply, cause);
    gpujob_params_free(params);
    return code;
}

static void add_job(struct table *table, const struct gpujob_value *job)
{
    const char *cause = value_text(job, "waiting_for");
    table_add(table, "%" PRIu64, value_uint(job, "job"));
    table_add(table, "%s", show_user(value_uint(job, "uid")).text);
    table_add(table, "%" PRIu64, value_uint(job, "pid"));
    table_add(table, "%s", value_text(job, "client"));
    table_add(table, "%s%s%s", value_text(job, "state"), *cause ? ": " : "", cause);
    table_add(table, "%s", show_duration(value_number(job, "age_us")).text);
    table_add(table, "%" PRIu64 "/%" PRIu64, value_uint(job, "step"), value_uint(job, "steps"));
    table_add(table, "%s", show_bytes(value_number(job, "bytes")).text);
    table_add(table, "%s", value_text(job, "ops"));
    table_add(table, "%s", value_text(job, "label"));
}

void active_print(FILE *out, const char *heading, const struct gpujob_value *const *jobs, size_t count)
{
    static const struct column columns[] = {{"JOB", ALIGN_RIGHT},
                                            {"USER", ALIGN_LEFT},
                                            {"PID", ALIGN_RIGHT},
                                            {"CLIENT", ALIGN_LEFT},
                                            {"STATE", ALIGN_LEFT},
                                            {"AGE", ALIGN_RIGHT},
                                            {"STEP", ALIGN_RIGHT},
                                            {"MEMORY", ALIGN_RIGHT},
                                            {"OPS", ALIGN_LEFT},
                                            {"LABEL", ALIGN_LEFT},
                                            {0}};
    if (count == 0)
        return;
    struct table table;
    table_begin(&table, columns);
    for (size_t i = 0; i < count; i++)
        add_job(&table, jobs[i]);
    fputs(heading, out);
    table_end(&table, out);
}

size_t active_print_running(FILE *out, const char *heading, const struct gpujob_value *list, uint64_t age_us,
                            size_t most)
{
    const struct gpujob_value **jobs = resize_array(NULL, most, sizeof(void *));
    size_t count = 0;
    for (size_t i = 0; i < gpujob_value_count(list) && count < most; i++) {
        const struct gpujob_value *job = gpujob_value_at(list, i);
        if (strcmp(value_text(job, "state"), "running") == 0 && value_uint(job, "age_us") >= age_us)
            jobs[count++] = job;
    }
    active_print(out, heading, jobs, count);
    free(jobs);
    return count;
}

static void print_list(const struct gpujob_value *list)
{
    size_t count = gpujob_value_count(list);
    const struct gpujob_value **jobs = resize_array(NULL, count, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        jobs[i] = gpujob_value_at(list, i);
    active_print(stdout, "", jobs, count);
    free(jobs);
}

static int run_active(const struct invocation *call)
{
    uint64_t uid = UINT64_MAX, limit = DEFAULT_JOBS;
    if ((call->values[FLAG_USER] && query_read_user(call->values[FLAG_USER], &uid)) ||
        flag_number(call, FLAG_LIMIT, 1, INT64_MAX, &limit))
        return EXIT_USAGE;
    struct gpujob *gpu;
    struct gpujob_reply *reply = NULL;
    struct gpujob_error cause;
    int failure = connect_daemon(call, GPUJOB_NO_START, &gpu);
    if (!failure && active_ask(gpu, (int64_t)uid, limit, &reply, &cause))
        failure = report_daemon_error(NULL, &cause);
    gpujob_close(gpu);
    if (failure)
        return failure;

    if (call->values[FLAG_JSON])
        value_print_json(reply->result);
    else
        print_list(reply->result);
    if (!call->values[FLAG_LIMIT] && gpujob_value_count(reply->result) == limit)
        report("those are the first %d jobs; --limit shows more", DEFAULT_JOBS);
    gpujob_reply_free(reply);
    return EXIT_DONE;
}

const struct command command_active = {
    .name = "active",
    .summary = "List the running jobs and then the queued, oldest first",
    .description = "Root and the daemon's user see everyone's jobs; others see their own. STATE\n"
                   "says what a job waits for: its turn, memory, a buffer that another job is\n"
                   "making, or the compile of its kernel. It never starts a daemon.\n",
    .examples = "gpuctl active\n"
                "gpuctl active --user 1000 --json\n",
    .flags = {[FLAG_USER] = {"user", 'u', "USER", "Only this user's jobs, by name or uid"},
              [FLAG_LIMIT] = {"limit", 'n', "N", "At most this many jobs (default 100)"},
              [FLAG_JSON] = {"json", 0, NULL, "Print the jobs as JSON"}},
    .run = run_active,
};
