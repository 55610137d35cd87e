#include "client/gpuctl/monitor/active.h"
#include "client/gpuctl/monitor/clients.h"
#include "client/gpuctl/monitor/screen.h"
#include "protocol/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FLAG_INTERVAL };

enum { KEPT_SAMPLES = 512, ANSWER_TIMEOUT_MS = 1000, TREND_LABEL_WIDTH = 22 };

enum { FIXED_ROWS = 17 /* the summary, the trends and the tables' headings */, LEAST_CLIENT_ROWS = 5 };

enum { LEAST_RUNNING_ROWS = 3, MOST_RUNNING_ROWS = 64 };

enum trend { TREND_JOBS, TREND_BUSY, TREND_QUEUED, TREND_COPIES, TREND_MEMORY, TREND_COUNT };

static const struct {
    const char *title;
    struct shown (*show)(double);
    const char *unit;
} trends[TREND_COUNT] = {
    [TREND_JOBS] = {"Rate", show_count, "/s"},   [TREND_BUSY] = {"Busy", show_percent, ""},
    [TREND_QUEUED] = {"Queued", show_count, ""}, [TREND_COPIES] = {"Copies", show_bytes, "/s"},
    [TREND_MEMORY] = {"Used", show_bytes, ""},
};

struct top {
    const char *socket;
    struct gpujob *gpu;                    /* NULL while there is no daemon */
    struct gpujob_reply *latest, *earlier; /* NULL where there is none from this daemon */
    struct gpujob_reply *active;           /* NULL if nothing runs, or the daemon cannot tell what */
    struct gpujob_error trouble;           /* why `latest` is NULL */
    uint64_t latest_ns;
    double elapsed_us;
    double samples[KEPT_SAMPLES][TREND_COUNT]; /* a ring; NaN where nothing is known */
    size_t sample_count;
};

static struct page page_of(const struct top *top, FILE *out)
{
    return (struct page){.out = out,
                         .status = top->latest->result,
                         .earlier = top->earlier ? top->earlier->result : NULL,
                         .elapsed_us = top->elapsed_us};
}

static double rate_of(const struct page *page, const char *key)
{
    double now = value_number(gpujob_value_get(page->status, "jobs"), key);
    return (now - value_number(gpujob_value_get(page->earlier, "jobs"), key)) * 1e6 / page->elapsed_us;
}

/* NVML's figure, which takes in other programs; without it, the busiest stream's. */
static double busy_share(const struct page *page)
{
    const struct gpujob_value *device = gpujob_value_get(page->status, "device");
    if (gpujob_value_get(device, "utilization_percent"))
        return value_number(device, "utilization_percent") / 100;
    double busiest = 0;
    for (size_t i = 0; i < gpujob_value_count(gpujob_value_get(page->status, "streams")); i++)
        busiest = fmax(busiest, page_stream_load(page, i));
    return busiest;
}

static void record_sample(struct top *top)
{
    double *sample = top->samples[top->sample_count++ % KEPT_SAMPLES];
    for (int i = 0; i < TREND_COUNT; i++)
        sample[i] = NAN;
    if (!top->latest)
        return;
    struct page page = page_of(top, NULL);
    sample[TREND_QUEUED] = value_number(gpujob_value_get(page.status, "jobs"), "queued");
    sample[TREND_MEMORY] = value_number(gpujob_value_get(page.status, "memory"), "used");
    if (!page.earlier)
        return;
    sample[TREND_JOBS] = rate_of(&page, "done") + rate_of(&page, "failed");
    sample[TREND_COPIES] = rate_of(&page, "bytes_in") + rate_of(&page, "bytes_out");
    sample[TREND_BUSY] = busy_share(&page);
}

/* A daemon that executes itself again keeps its pid, but not its uptime. */
static bool same_daemon(const struct gpujob_reply *earlier, const struct gpujob_reply *latest)
{
    return earlier && latest && value_uint(earlier->result, "pid") == value_uint(latest->result, "pid") &&
           value_number(earlier->result, "uptime_s") <= value_number(latest->result, "uptime_s");
}

static void poll_daemon(struct top *top)
{
    gpujob_reply_free(top->earlier);
    top->earlier = top->latest;
    top->latest = NULL;
    if (top->gpu || gpujob_connect(&top->gpu, top->socket, GPUJOB_NO_START, &top->trouble) == 0) {
        gpujob_set_timeout(top->gpu, ANSWER_TIMEOUT_MS);
        if (gpujob_call(top->gpu, "status", NULL, &top->latest, &top->trouble)) {
            gpujob_close(top->gpu);
            top->gpu = NULL;
        }
    }
    if (!same_daemon(top->earlier, top->latest)) {
        gpujob_reply_free(top->earlier);
        top->earlier = NULL;
    }
    uint64_t now = clock_ns();
    top->elapsed_us = (double)(now - top->latest_ns) / NS_PER_US;
    top->latest_ns = now;
    record_sample(top);

    gpujob_reply_free(top->active);
    top->active = NULL;
    if (top->latest && value_uint(gpujob_value_get(top->latest->result, "jobs"), "running") > 0)
        active_ask(top->gpu, -1, MOST_RUNNING_ROWS, &top->active, NULL);
}

static double sample_before(const struct top *top, enum trend trend, size_t age)
{
    return top->samples[(top->sample_count - 1 - age) % KEPT_SAMPLES][trend];
}

static void print_trend(FILE *out, const struct top *top, enum trend trend, int columns)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const marks[] = {"_", ".", ":", "-", "=", "+", "*", "#"};
    const char *const *levels = page_has_unicode() ? blocks : marks;

    size_t width = columns > TREND_LABEL_WIDTH ? (size_t)(columns - TREND_LABEL_WIDTH) : 0;
    width = width < top->sample_count ? width : top->sample_count;
    width = width < KEPT_SAMPLES ? width : KEPT_SAMPLES;
    double scale = 1; /* all of the time, for a share */
    for (size_t age = 0; age < width; age++)
        scale = fmax(scale, sample_before(top, trend, age));

    char now[64] = "-";
    if (!isnan(sample_before(top, trend, 0)))
        snprintf(now, sizeof now, "%s%s", trends[trend].show(sample_before(top, trend, 0)).text,
                 trends[trend].unit);
    fprintf(out, "%-7s %12s  ", trends[trend].title, now);
    for (size_t age = width; age-- > 0;) {
        double value = sample_before(top, trend, age);
        fputs(value >= 0 ? levels[(int)ceil(value / scale * 7)] : " ", out);
    }
    putc('\n', out);
}

static void draw(const struct top *top)
{
    char *frame = NULL;
    size_t frame_size = 0;
    FILE *out = open_memstream(&frame, &frame_size);
    if (!out)
        exit(fail(EXIT_FAILED, "out of memory"));
    struct screen_size size = screen_size();
    struct page page = top->latest ? page_of(top, out) : (struct page){0};

    if (top->latest) {
        page_print_summary(&page);
    } else {
        char safe[2048];
        fprintf(out, "Waiting for the daemon; q quits.\n%s\n",
                escape(safe, sizeof safe, top->trouble.message, strlen(top->trouble.message)));
    }
    putc('\n', out);
    for (int trend = 0; trend < TREND_COUNT; trend++)
        print_trend(out, top, trend, size.columns);
    if (top->latest) {
        /* On a short screen the ops give way first, since the rest is what changes. */
        int spare_rows =
            size.rows - FIXED_ROWS - (int)gpujob_value_count(gpujob_value_get(page.status, "ops"));
        size_t room = spare_rows / 2 > LEAST_RUNNING_ROWS ? (size_t)spare_rows / 2 : LEAST_RUNNING_ROWS;
        size_t running = active_print_running(out, "\n", top->active ? top->active->result : NULL, 0, room);
        spare_rows -= running > 0 ? (int)running + 2 : 0;
        clients_print(&page, spare_rows > LEAST_CLIENT_ROWS ? (size_t)spare_rows : LEAST_CLIENT_ROWS);
        page_print_ops(&page);
    }
    if (fclose(out) == 0)
        screen_draw(frame);
    free(frame);
}

static int run_top(const struct invocation *call)
{
    static struct top top;
    const char *typed = call->values[FLAG_INTERVAL] ? call->values[FLAG_INTERVAL] : "1";
    char *end;
    double interval = strtod(typed, &end);
    if (*end || !(interval >= 0.05 && interval <= 3600))
        return fail(EXIT_USAGE, "--interval is \"%s\"; it must be from 0.05 to 3600 seconds", typed);
    if (!isatty(STDOUT_FILENO))
        return fail(EXIT_USAGE, "top needs a terminal; for a pipe or a file, use gpuctl status");
    int failure = connect_daemon(call, GPUJOB_NO_START, &top.gpu);
    if (failure)
        return failure;

    top.socket = call->socket;
    screen_open();
    for (enum screen_event event = SCREEN_TIME_UP; event != SCREEN_QUIT;) {
        if (event == SCREEN_TIME_UP)
            poll_daemon(&top);
        draw(&top);
        event = screen_wait(top.latest_ns + (uint64_t)(interval * NS_PER_S));
    }
    gpujob_reply_free(top.latest);
    gpujob_reply_free(top.earlier);
    gpujob_reply_free(top.active);
    gpujob_close(top.gpu);
    return EXIT_DONE;
}

const struct command command_top = {
    .name = "top",
    .summary = "Watch the status and the running jobs live",
    .description = "Press q to quit. It never starts a daemon, and waits for one that restarts.\n"
                   "A client's LOAD is its recent busy time, where one stream gives 100%. Clients\n"
                   "that have just left are summed by user and name, with \"gone\" for a pid.\n",
    .examples = "gpuctl top\n"
                "gpuctl top --interval 0.2\n",
    .flags = {[FLAG_INTERVAL] = {"interval", 'd', "SECONDS", "Time between updates (default 1)"}},
    .run = run_top,
};
