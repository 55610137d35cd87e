#include "client/gpuctl/monitor/explain.h"
#include "client/gpuctl/monitor/log_tables.h"
#include "client/gpuctl/monitor/query.h"

enum { FLAG_JSON = QUERY_FLAG_COUNT };

enum { DEFAULT_ROWS = 20 };

static void print_json(const struct job_rows *jobs)
{
    putchar('[');
    for (size_t i = 0; i < jobs->count; i++) {
        fputs(i > 0 ? ",\n" : "", stdout);
        value_write_json(stdout, jobs->rows[i]);
    }
    puts("]");
}

static int run_one_job(const struct invocation *call)
{
    for (int i = 0; i < QUERY_FLAG_COUNT; i++)
        if (call->values[i])
            return fail(EXIT_USAGE, "give a JOB or --%s, not both", call->command->flags[i].name);
    uint64_t id;
    if (operand_job(call, 0, &id))
        return EXIT_USAGE;
    struct gpujob *gpu;
    int status = connect_daemon(call, 0, &gpu);
    if (status == 0)
        status = explain_job(gpu, id, call->values[FLAG_JSON] != NULL);
    gpujob_close(gpu);
    return status;
}

static int run_jobs(const struct invocation *call)
{
    if (call->operand_count > 0)
        return run_one_job(call);
    struct job_rows jobs;
    int failure = query_jobs(call, DEFAULT_ROWS, &jobs);
    if (!failure && call->values[FLAG_JSON])
        print_json(&jobs);
    else if (!failure)
        log_print_jobs(jobs.rows, jobs.count);
    job_rows_free(&jobs);
    return failure;
}

const struct command command_jobs = {
    .name = "jobs",
    .usage = "[JOB]",
    .summary = "List finished jobs, newest first, or explain where one's time went",
    .description = "Root and the daemon's user see everyone's jobs; others see their own.\n"
                   "NOTE holds the job's label and its error. With a JOB, it shows that one in full:\n"
                   "where its time went, what it waited for, and what ran meanwhile.\n",
    .examples = "gpuctl jobs\n"
                "gpuctl jobs 41\n"
                "gpuctl jobs --failed --since 1h\n"
                "gpuctl jobs --op blur --limit 100 --json\n",
    .flags = {QUERY_FLAGS("At most this many jobs (default 20)"),
              {"json", 0, NULL, "Print whole rows as JSON"}},
    .max_operands = 1,
    .run = run_jobs,
};
