#include "client/gpuctl/monitor/page.h"

#include "client/gpuctl/monitor/table.h"

#include <inttypes.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BAR_WIDTH = 20, HOLDERS_SHOWN = 3, STREAMS_PER_LINE = 10, ESCAPED_SIZE = 2048 };

bool page_has_unicode(void)
{
    locale_t locale = newlocale(LC_CTYPE_MASK, "", NULL);
    if (!locale)
        return false;
    bool unicode = strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;
    freelocale(locale);
    return unicode;
}

static void print_escaped(FILE *out, const struct gpujob_value *map, const char *key)
{
    char safe[ESCAPED_SIZE];
    const char *text = value_text(map, key);
    fputs(escape(safe, sizeof safe, text, strlen(text)), out);
}

static void print_device(const struct page *page)
{
    const struct gpujob_value *device = gpujob_value_get(page->status, "device");
    fputs("Device   ", page->out);
    print_escaped(page->out, device, "name");
    fputs(" (", page->out);
    print_escaped(page->out, page->status, "backend");
    fputs(")", page->out);
    if (gpujob_value_get(device, "utilization_percent"))
        fprintf(page->out, ", %.0f%% busy", value_number(device, "utilization_percent"));
    if (gpujob_value_get(device, "temperature_c"))
        fprintf(page->out, ", %.0f C", value_number(device, "temperature_c"));
    if (gpujob_value_get(device, "memory_others"))
        fprintf(page->out, "; other programs hold %s",
                show_bytes(value_number(device, "memory_others")).text);
    if (*value_text(device, "gpu_unused")) {
        fputs("\n         A GPU is present but unused: ", page->out);
        print_escaped(page->out, device, "gpu_unused");
    }
    putc('\n', page->out);
}

static void print_inherited(const struct page *page)
{
    const struct gpujob_value *inherited = gpujob_value_get(page->status, "inherited");
    size_t count = gpujob_value_count(inherited);
    for (size_t i = 0; i < count; i++) {
        char name[ESCAPED_SIZE];
        const char *key = gpujob_value_key(inherited, i);
        fprintf(page->out, "%s%s=", i == 0 ? "Inherits " : ", ", escape(name, sizeof name, key, strlen(key)));
        value_write_json(page->out, gpujob_value_at(inherited, i));
    }
    if (count > 0)
        putc('\n', page->out);
}

static void print_memory(const struct page *page)
{
    const struct gpujob_value *memory = gpujob_value_get(page->status, "memory");
    double limit = value_number(memory, "limit"), used = value_number(memory, "used");
    double reserved = value_number(memory, "reserved");
    bool unicode = page_has_unicode();
    fputs("Memory   [", page->out);
    for (int i = 0; i < BAR_WIDTH; i++) {
        double start = limit * i / BAR_WIDTH;
        const char *full = unicode ? "█" : "#", *spare = unicode ? "░" : "-";
        fputs(used > start ? full : reserved > start ? spare : " ", page->out);
    }
    fprintf(page->out, "] %s of %s used, %s reserved\n", show_bytes(used).text, show_bytes(limit).text,
            show_bytes(reserved).text);
}

static int holds_more_first(const void *a, const void *b)
{
    uint64_t left = value_uint(*(const struct gpujob_value *const *)a, "bytes");
    uint64_t right = value_uint(*(const struct gpujob_value *const *)b, "bytes");
    return (left < right) - (left > right);
}

/* Named buffers belong to no client, so this is the only place where they show. */
static void print_holders(const struct page *page)
{
    const struct gpujob_value *users = gpujob_value_get(page->status, "users");
    const struct gpujob_value **holders = resize_array(NULL, gpujob_value_count(users), sizeof(void *));
    size_t count = 0;
    for (size_t i = 0; i < gpujob_value_count(users); i++)
        if (value_uint(gpujob_value_at(users, i), "bytes") > 0)
            holders[count++] = gpujob_value_at(users, i);
    qsort(holders, count, sizeof(void *), holds_more_first);

    fputs(count > 0 ? "Held by  " : "Held by  no one", page->out);
    for (size_t i = 0; i < count && i < HOLDERS_SHOWN; i++)
        fprintf(page->out, "%s%s %s", i > 0 ? ", " : "", show_user(value_uint(holders[i], "uid")).text,
                show_bytes(value_number(holders[i], "bytes")).text);
    if (count > HOLDERS_SHOWN)
        fprintf(page->out, " and %zu more", count - HOLDERS_SHOWN);
    fprintf(page->out, "; a user may hold %s\n",
            show_bytes(value_number(gpujob_value_get(page->status, "memory"), "user_limit")).text);
    free(holders);
}

double page_stream_load(const struct page *page, size_t stream)
{
    double now = value_number(gpujob_value_at(gpujob_value_get(page->status, "streams"), stream), "busy_us");
    double then =
        value_number(gpujob_value_at(gpujob_value_get(page->earlier, "streams"), stream), "busy_us");
    double span_us = page->earlier ? page->elapsed_us : 1e6 * value_number(page->status, "uptime_s");
    return span_us > 0 ? fmin((now - then) / span_us, 1) : 0;
}

static void print_streams(const struct page *page)
{
    size_t count = gpujob_value_count(gpujob_value_get(page->status, "streams"));
    if (count == 0)
        return;
    fputs("Streams ", page->out);
    for (size_t i = 0; i + 1 < count; i++)
        fprintf(page->out, "%s %s", i > 0 && i % STREAMS_PER_LINE == 0 ? "\n        " : "",
                show_percent(page_stream_load(page, i)).text);
    fprintf(page->out, " busy%s; small jobs' %s\n", page->earlier ? "" : " since the start",
            show_percent(page_stream_load(page, count - 1)).text);
}

static void print_jobs(const struct page *page)
{
    static const char *const states[] = {"running", "queued", "done", "failed", "cancelled"};
    const struct gpujob_value *jobs = gpujob_value_get(page->status, "jobs");
    for (size_t i = 0; i < sizeof states / sizeof *states; i++)
        fprintf(page->out, "%s%s %s", i == 0 ? "Jobs     " : ", ",
                show_count(value_number(jobs, states[i])).text, states[i]);
    putc('\n', page->out);
}

static void print_files(const struct page *page)
{
    const struct gpujob_value *files = gpujob_value_get(page->status, "jpeg");
    double by_gpu = value_number(files, "gpu"), by_host = value_number(files, "host");
    if (by_gpu + by_host > 0)
        fprintf(page->out, "JPEG     %s decoded by the GPU, %s by the host\n", show_count(by_gpu).text,
                show_count(by_host).text);
}

static void print_log(const struct page *page)
{
    const struct gpujob_value *log = gpujob_value_get(page->status, "log");
    fprintf(page->out, "Log      %s written, %s dropped\n", show_count(value_number(log, "written")).text,
            show_count(value_number(log, "dropped")).text);
    if (*value_text(log, "error")) {
        fputs(gpujob_value_bool(gpujob_value_get(log, "failing")) ? "         FAILING: " : "         ",
              page->out);
        print_escaped(page->out, log, "error");
        putc('\n', page->out);
    }
}

void page_print_summary(const struct page *page)
{
    uint64_t connections = value_uint(page->status, "connections");
    fputs("gpujobd  ", page->out);
    print_escaped(page->out, page->status, "version");
    fprintf(page->out, ", pid %" PRIu64 ", up %s, %s connection%s\n", value_uint(page->status, "pid"),
            show_duration(1e6 * value_number(page->status, "uptime_s")).text,
            show_count((double)connections).text, connections == 1 ? "" : "s");
    if (gpujob_value_bool(gpujob_value_get(page->status, "stopping")))
        fputs("         Stopping: it takes no new jobs\n", page->out);
    print_device(page);
    print_inherited(page);
    print_memory(page);
    print_holders(page);
    print_streams(page);
    print_jobs(page);
    print_files(page);
    print_log(page);
}

void page_print_ops(const struct page *page)
{
    static const struct column columns[] = {{"OP", ALIGN_LEFT},      {"JOBS", ALIGN_RIGHT},
                                            {"FAILED", ALIGN_RIGHT}, {"P50", ALIGN_RIGHT},
                                            {"P99", ALIGN_RIGHT},    {0}};
    const struct gpujob_value *ops = gpujob_value_get(page->status, "ops");
    if (gpujob_value_count(ops) == 0)
        return;
    struct table table;
    table_begin(&table, columns);
    for (size_t i = 0; i < gpujob_value_count(ops); i++) {
        const struct gpujob_value *op = gpujob_value_at(ops, i);
        table_add(&table, "%s", gpujob_value_key(ops, i));
        table_add(&table, "%s", show_count(value_number(op, "count")).text);
        table_add(&table, "%s", show_count(value_number(op, "failed")).text);
        table_add(&table, "%s", show_percentile(op, "p50_us").text);
        table_add(&table, "%s", show_percentile(op, "p99_us").text);
    }
    putc('\n', page->out);
    table_end(&table, page->out);
}
