#include "client/gpuctl/monitor/log_tables.h"

#include "client/gpuctl/monitor/table.h"

#include <inttypes.h>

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

void log_print_jobs(const struct gpujob_value *const *rows, size_t count)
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
    for (size_t i = 0; i < count; i++)
        add_job(&table, rows[i]);
    table_end(&table, stdout);
}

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

void log_print_groups(const struct gpujob_value *groups, size_t most)
{
    static const struct column columns[] = {{"OPS", ALIGN_LEFT},   {"USER", ALIGN_LEFT},
                                            {"JOBS", ALIGN_RIGHT}, {"FAILED", ALIGN_RIGHT},
                                            {"P50", ALIGN_RIGHT},  {"P99", ALIGN_RIGHT},
                                            {"BUSY", ALIGN_RIGHT}, {"COPIED", ALIGN_RIGHT},
                                            {"GB/S", ALIGN_RIGHT}, {0}};
    struct table table;
    table_begin(&table, columns);
    for (size_t i = 0; i < gpujob_value_count(groups) && i < most; i++)
        add_group(&table, gpujob_value_at(groups, i));
    table_end(&table, stdout);
}
