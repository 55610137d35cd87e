#include "client/gpuctl/monitor/clients.h"

#include "client/gpuctl/monitor/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Long enough to read a row, whatever the interval. */
enum { GONE_SHOWN_US = 10000000 };

/* A process's connections, added up; or those of a user and name that have gone. */
struct process {
    uint64_t pid, uid;
    const char *name;
    bool gone;
    double jobs, busy_us, queued, buffers, bytes;
    double recent_us;
};

/* Returns the processes, which the caller frees. */
static struct process *list_processes(const struct gpujob_value *status, size_t *count)
{
    const struct gpujob_value *clients = gpujob_value_get(status, "clients");
    struct process *processes = resize_array(NULL, gpujob_value_count(clients), sizeof *processes);
    *count = 0;
    for (size_t i = 0; i < gpujob_value_count(clients); i++) {
        const struct gpujob_value *client = gpujob_value_at(clients, i);
        struct process key = {.pid = value_uint(client, "pid"),
                              .uid = value_uint(client, "uid"),
                              .name = value_text(client, "name")};
        struct process *process = processes;
        while (process < processes + *count && (process->pid != key.pid || process->uid != key.uid))
            process++;
        if (process == processes + *count)
            processes[(*count)++] = key;
        process->jobs += value_number(client, "jobs");
        process->busy_us += value_number(client, "busy_us");
        process->queued += value_number(client, "queued");
        process->buffers += value_number(client, "buffers");
        process->bytes += value_number(client, "bytes");
    }
    return processes;
}

static void find_recent_loads(const struct page *page, struct process *processes, size_t count)
{
    size_t earlier_count;
    struct process *earlier = list_processes(page->earlier, &earlier_count);
    for (struct process *process = processes; process < processes + count; process++) {
        process->recent_us = process->busy_us;
        for (const struct process *old = earlier; old < earlier + earlier_count; old++)
            if (old->pid == process->pid && old->uid == process->uid)
                process->recent_us = fmax(process->busy_us - old->busy_us, 0);
    }
    free(earlier);
}

static bool has_name(const struct gpujob_value *client, const struct process *process)
{
    return value_uint(client, "uid") == process->uid &&
           strcmp(value_text(client, "name"), process->name) == 0;
}

/* Of all clients with the process's user and name, connected or gone. */
static double busy_by_name(const struct gpujob_value *status, const struct process *process)
{
    const struct gpujob_value *lists[] = {gpujob_value_get(status, "clients"),
                                          gpujob_value_get(status, "gone")};
    double busy_us = 0;
    for (size_t list = 0; list < 2; list++)
        for (size_t i = 0; i < gpujob_value_count(lists[list]); i++)
            if (has_name(gpujob_value_at(lists[list], i), process))
                busy_us += value_number(gpujob_value_at(lists[list], i), "busy_us");
    return busy_us;
}

/* The load of those that have gone is what their name gained, less the load of those still there. */
static struct process *add_gone(const struct page *page, struct process *processes, size_t *count)
{
    const struct gpujob_value *all = gpujob_value_get(page->status, "gone");
    size_t connected = *count;
    processes = resize_array(processes, connected + gpujob_value_count(all), sizeof *processes);
    for (size_t i = 0; i < gpujob_value_count(all); i++) {
        const struct gpujob_value *entry = gpujob_value_at(all, i);
        if (value_number(entry, "age_us") > fmax(page->elapsed_us, GONE_SHOWN_US))
            continue;
        struct process gone = {.uid = value_uint(entry, "uid"),
                               .name = value_text(entry, "name"),
                               .gone = true,
                               .jobs = value_number(entry, "jobs"),
                               .busy_us = value_number(entry, "busy_us")};
        double recent_us = busy_by_name(page->status, &gone) - busy_by_name(page->earlier, &gone);
        for (const struct process *process = processes; process < processes + connected; process++)
            recent_us -= has_name(entry, process) ? process->recent_us : 0;
        gone.recent_us = fmax(recent_us, 0);
        processes[(*count)++] = gone;
    }
    return processes;
}

static int heavier_first(const void *a, const void *b)
{
    const struct process *left = a, *right = b;
    const double differences[] = {right->recent_us - left->recent_us, right->bytes - left->bytes,
                                  right->busy_us - left->busy_us, (double)left->pid - (double)right->pid};
    for (size_t i = 0; i < sizeof differences / sizeof *differences; i++)
        if (differences[i] != 0)
            return differences[i] > 0 ? 1 : -1;
    return 0;
}

void clients_print(const struct page *page, size_t most)
{
    const struct column columns[] = {{"PID", ALIGN_RIGHT},
                                     {"USER", ALIGN_LEFT},
                                     {"CLIENT", ALIGN_LEFT},
                                     {"JOBS", ALIGN_RIGHT},
                                     {"BUSY", ALIGN_RIGHT},
                                     {"QUEUED", ALIGN_RIGHT},
                                     {"BUFFERS", ALIGN_RIGHT},
                                     {"MEMORY", ALIGN_RIGHT},
                                     {page->earlier ? "LOAD" : NULL, ALIGN_RIGHT},
                                     {0}};
    size_t count;
    struct process *processes = list_processes(page->status, &count);
    find_recent_loads(page, processes, count);
    if (page->earlier)
        processes = add_gone(page, processes, &count);
    qsort(processes, count, sizeof *processes, heavier_first);

    if (count > 0 && most > 0) {
        struct table table;
        table_begin(&table, columns);
        for (const struct process *process = processes; process < processes + (count < most ? count : most);
             process++) {
            if (process->gone)
                table_add(&table, "gone");
            else
                table_add(&table, "%" PRIu64, process->pid);
            table_add(&table, "%s", show_user(process->uid).text);
            table_add(&table, "%s", process->name);
            table_add(&table, "%s", show_count(process->jobs).text);
            table_add(&table, "%s", show_duration(process->busy_us).text);
            table_add(&table, "%s", show_count(process->queued).text);
            table_add(&table, "%s", show_count(process->buffers).text);
            table_add(&table, "%s", show_bytes(process->bytes).text);
            if (page->earlier)
                table_add(&table, "%s", show_percent(process->recent_us / page->elapsed_us).text);
        }
        putc('\n', page->out);
        table_end(&table, page->out);
    }
    free(processes);
}
