#include "client/gpuctl/monitor/query.h"
#include "client/gpuctl/monitor/table.h"

#include <inttypes.h>
#include <time.h>

enum { FLAG_JSON = QUERY_FLAG_COUNT };

enum { DEFAULT_ROWS = 20 };

/* With the date only if that is not today's. */
static struct shown show_time(uint64_t unix_us)
{
    time_t when = (time_t)(unix_us / 1000000), now = time(NULL);
    struct tm then, today;
    struct shown shown = {"?"};
    if (localtime_r(&when, &then) && localtime_r(&now, &today)) {
        bool same_day = then.tm_year == today.tm_year && then.tm_yday == today.tm_yday;
        strftime(shown.text, sizeof shown.text, same_day ? "%T" : "%F %T", &then);
    }
    return shown;
}

static void add_job(struct table *table, const struct gpujob_value *job)
{
    static const char *const times[] = {"queue_us", "upload_us", "run_us", "download_us", "total_us"};
    const char *label = value_text(job, "label"), *error = value_text(job, "error");
    table_add(table, "%" PRIu64, value_uint(job, "id"));
    table_add(table, "%s", show_time(value_uint(job, "submitted_us")).text);
    table_add(table, "%s", show_user(value_uint(job, "uid")).text);
    table_add(table, "%s", value_text(job, "client"));
    table_add(table, "%s", value_text(job, "ops"));
    table_add(table, "%s%s", *value_text(job, "dtype") ? value_text(job, "dtype") : "-",
              value_text(job, "shape"));
    for (size_t i = 0; i < sizeof times / sizeof *times; i++)
        table_add(table, "%s", show_duration(value_number(job, times[i])).text);
    table_add(table, "%s", value_text(job, "status"));
    table_add(table, "%s%s%s", label, *label && *error ? ": " : "", error);
}

static void print_table(const struct job_rows *jobs)
{
    static const struct column columns[] = {{"ID", ALIGN_RIGHT},    {"SUBMITTED", ALIGN_LEFT},
                                            {"USER", ALIGN_LEFT},   {"CLIENT", ALIGN_LEFT},
                                            {"OPS", ALIGN_LEFT},    {"INPUT", ALIGN_LEFT},
                                            {"QUEUE", ALIGN_RIGHT}, {"UPLOAD", ALIGN_RIGHT},
                                            {"RUN", ALIGN_RIGHT},   {"DOWNLOAD", ALIGN_RIGHT},
                                            {"TOTAL", ALIGN_RIGHT}, {"STATUS", ALIGN_LEFT},
                                            {"NOTE", ALIGN_LEFT},   {0}};
    struct table table;
    table_begin(&table, columns);
    for (size_t i = 0; i < jobs->count; i++)
        add_job(&table, jobs->rows[i]);
    table_end(&table, stdout);
}

static void print_json(const struct job_rows *jobs)
{
    putchar('[');
    for (size_t i = 0; i < jobs->count; i++) {
        fputs(i > 0 ? ",\n" : "", stdout);
        value_write_json(stdout, jobs->rows[i]);
    }
    puts("]");
}

static int run_jobs(const struct invocation *call)
{
    struct job_rows jobs;
    int failure = query_jobs(call, DEFAULT_ROWS, &jobs);
    if (!failure)
        (call->values[FLAG_JSON] ? print_json : print_table)(&jobs);
    job_rows_free(&jobs);
    return failure;
}

const struct command command_jobs = {
    .name = "jobs",
    .summary = "List finished jobs, newest first, with where their time went",
    .description = "Root and the daemon's user see everyone's jobs; others see their own.\n"
                   "NOTE holds the job's label and its error.\n",
    .examples = "gpuctl jobs\n"
                "gpuctl jobs --failed --since 1h\n"
                "gpuctl jobs --op blur --limit 100 --json\n",
    .flags = {QUERY_FLAGS("At most this many jobs (default 20)"),
              {"json", 0, NULL, "Print whole rows as JSON"}},
    .run = run_jobs,
};
