/* A client process that sends small jobs.
 *
 *   load KIND[:CONNECTIONS] DEPTH SECONDS [UID]
 *       says "ready", waits for a line, and prints jobs/s, and p50 and p99 in µs. KIND is one of `kinds`
 *       below, or "mixed" for the last four by turns.
 *   load overhead
 *       prints the median µs by which the round trip of a 1 GiB job passes its run_us
 *   load once
 *       connects, and exits with its first result
 *   load spawn COUNT PROGRAM ARGUMENT
 *       prints the milliseconds until COUNT such commands have printed a line */
#include "client/gpujob.h"
#include "protocol/clock.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ELEMENTS = 65536, WARM_UP_JOBS = 200, MAX_SAMPLES = 1 << 22, MAX_DEPTH = 1024, MIXED_KINDS = 4 };

static void add_sharpening(struct gpujob_params *step)
{
    gpujob_params_list(step, "kernel");
    for (int row = -1; row <= 1; row++) {
        gpujob_params_list(step, NULL);
        for (int column = -1; column <= 1; column++)
            gpujob_params_int(step, NULL, row || column ? -1 : 9);
        gpujob_params_end(step);
    }
    gpujob_params_end(step);
}

static void add_half_width(struct gpujob_params *step)
{
    gpujob_params_int(step, "width", 112);
}

static void add_rare_condition(struct gpujob_params *step)
{
    gpujob_params_string(step, "where", "x > 0 and i % 256 == 0");
}

static const struct kind {
    const char *name;
    struct gpujob_type type;
    const char *expr, *op;
    bool is_resident, is_kept;
    void (*add_params)(struct gpujob_params *step);
} kinds[] = {
    {"host", {GPUJOB_F32, 1, {ELEMENTS}}, .op = "reduce"},
    {"resident", {GPUJOB_F32, 1, {ELEMENTS}}, .op = "reduce", .is_resident = true},
    {"scan", {GPUJOB_F32, 1, {ELEMENTS}}, .op = "scan", .is_resident = true, .is_kept = true},
    {"ansv", {GPUJOB_F32, 1, {ELEMENTS}}, .op = "ansv", .is_resident = true, .is_kept = true},
    {"window", {GPUJOB_U8, 3, {224, 224, 3}}, .op = "window", .is_resident = true, .is_kept = true},
    {"sort", {GPUJOB_F32, 1, {1024}}, .op = "sort", .is_resident = true, .is_kept = true},
    {"histogram", {GPUJOB_U8, 3, {224, 224, 3}}, .op = "histogram", .is_resident = true},
    {"greyscale", {GPUJOB_U8, 3, {224, 224, 3}}, .op = "greyscale", .is_resident = true, .is_kept = true},
    {"resize",
     {GPUJOB_U8, 3, {224, 224, 3}},
     .op = "resize",
     .is_resident = true,
     .is_kept = true,
     .add_params = add_half_width},
    {"convolve",
     {GPUJOB_U8, 3, {224, 224, 3}},
     .op = "convolve",
     .is_resident = true,
     .is_kept = true,
     .add_params = add_sharpening},
    {"transpose", {GPUJOB_U8, 3, {224, 224, 3}}, .op = "transpose", .is_resident = true, .is_kept = true},
    {"select",
     {GPUJOB_F32, 1, {ELEMENTS}},
     .op = "select",
     .is_resident = true,
     .add_params = add_rare_condition},
    {"quantile", {GPUJOB_F32, 1, {1024}}, .op = "quantile", .is_resident = true},
    {"squares", {GPUJOB_F32, 1, {ELEMENTS}}, .expr = "x*x", .op = "reduce", .is_resident = true},
    {"map", {GPUJOB_F32, 1, {ELEMENTS}}, .expr = "x*x", .is_resident = true, .is_kept = true},
    {"blur", {GPUJOB_U8, 3, {224, 224, 3}}, .op = "blur", .is_resident = true, .is_kept = true},
    {"returned", {GPUJOB_F32, 1, {1024}}, .expr = "x*x"},
};
enum { KIND_COUNT = sizeof kinds / sizeof kinds[0] };

struct client {
    struct gpujob *gpu;
    struct gpujob_job *jobs[MIXED_KINDS];
    size_t job_count, sent;
    double value; /* of a result that is one number */
    uint64_t sent_ns[2 * MAX_DEPTH];
};

static struct gpujob_error err;
static float ones[ELEMENTS], samples_us[MAX_SAMPLES];

static void check(int failed)
{
    if (failed) {
        fprintf(stderr, "load: %s: %s\n", err.name, err.message);
        exit(1);
    }
}

static struct gpujob_job *make_job(struct gpujob *gpu, const struct kind *kind, const void *data)
{
    struct gpujob_job *job = gpujob_job_new();
    gpujob_job_input(job, &kind->type, data);
    if (kind->is_resident) {
        struct gpujob_reply *uploaded;
        gpujob_job_output_buffer(job, NULL);
        check(gpujob_run(gpu, job, &uploaded, &err));
        gpujob_job_clear_arrays(job);
        gpujob_job_input_buffer(job, uploaded->buffer);
        gpujob_reply_free(uploaded);
    }
    if (kind->expr)
        gpujob_params_string(gpujob_job_step(job, "map"), "expr", kind->expr);
    struct gpujob_params *step = kind->op ? gpujob_job_step(job, kind->op) : NULL;
    if (kind->add_params)
        kind->add_params(step);
    if (kind->is_kept) { /* under a name, so that each result frees the last */
        char name[64];
        snprintf(name, sizeof name, "load-%s-%d", kind->name, getpid());
        gpujob_job_output_buffer(job, name);
    }
    return job;
}

static void connect_client(struct client *client, const char *name)
{
    check(gpujob_connect(&client->gpu, NULL, GPUJOB_NO_START, &err));
    for (size_t i = 0; i < KIND_COUNT; i++)
        if (strcmp(name, kinds[i].name) == 0 || (strcmp(name, "mixed") == 0 && i >= KIND_COUNT - MIXED_KINDS))
            client->jobs[client->job_count++] = make_job(client->gpu, &kinds[i], ones);
    if (client->job_count == 0)
        exit(2);
    client->value = strcmp(name, "quantile") == 0 ? 1 : ELEMENTS;
    client->sent = (size_t)getpid(); /* so that mixed clients are out of step */
}

static void fill(struct client *client, size_t depth, uint64_t now_ns)
{
    for (uint32_t request; gpujob_pending(client->gpu) < depth;
         client->sent_ns[request % (2 * MAX_DEPTH)] = now_ns)
        check(gpujob_submit(client->gpu, client->jobs[client->sent++ % client->job_count],
                            depth > 1 ? GPUJOB_MORE : 0, &request, &err));
}

/* Returns when it was sent. */
static uint64_t collect(struct client *client)
{
    struct gpujob_reply *reply;
    check(gpujob_wait(client->gpu, GPUJOB_ANY, -1, &reply, &err));
    if (reply->value
            ? gpujob_value_float(reply->value) != client->value
            : reply->data && reply->type.dtype == GPUJOB_F32 && memcmp(reply->data, ones, reply->size) != 0) {
        fprintf(stderr, "load: a result is wrong\n");
        exit(1);
    }
    uint32_t request = reply->request;
    gpujob_reply_free(reply);
    return client->sent_ns[request % (2 * MAX_DEPTH)];
}

static int ascending(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void measure(struct client *clients, size_t count, size_t depth, double seconds)
{
    size_t done = 0;
    uint64_t start = clock_ns(), now = start;
    for (size_t i = 0; i < count; i++)
        fill(&clients[i], depth, now);
    for (size_t i = 0; now - start < (uint64_t)(seconds * 1e9) && done < MAX_SAMPLES; done++) {
        uint64_t sent_ns = collect(&clients[i]);
        now = clock_ns();
        samples_us[done] = (float)(now - sent_ns) / 1000;
        fill(&clients[i], depth, now);
        i = i + 1 < count ? i + 1 : 0;
    }
    qsort(samples_us, done, sizeof samples_us[0], ascending);
    printf("%.0f %.1f %.1f\n", done * 1e9 / (double)(now - start), samples_us[done / 2],
           samples_us[done * 99 / 100]);
}

static int measure_overhead(void)
{
    enum { RUNS = 200, GIB = 1 << 30 };
    struct gpujob *gpu;
    void *zeros = calloc(1, GIB);
    check(gpujob_connect(&gpu, NULL, GPUJOB_NO_START, &err));
    struct kind kind = {"big", {GPUJOB_F32, 1, {GIB / 4}}, "x*x", .is_resident = true, .is_kept = true};
    struct gpujob_job *job = make_job(gpu, &kind, zeros);
    for (size_t i = 0; i < RUNS; i++) {
        struct gpujob_reply *reply;
        uint64_t start = clock_ns();
        check(gpujob_run(gpu, job, &reply, &err));
        samples_us[i] = (float)((double)(clock_ns() - start) / 1000 - reply->times.run_us);
        gpujob_reply_free(reply);
    }
    qsort(samples_us, RUNS, sizeof samples_us[0], ascending);
    printf("%.1f\n", samples_us[RUNS / 2]);
    gpujob_job_free(job);
    gpujob_close(gpu);
    free(zeros);
    return 0;
}

static int spawn_all(int count, char **command)
{
    int ends[2], failures = 0;
    posix_spawn_file_actions_t actions;
    if (pipe(ends) != 0)
        return 1;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);

    uint64_t start = clock_ns();
    for (int i = 0; i < count; i++)
        failures += posix_spawn(&(pid_t){0}, command[0], &actions, NULL, command, environ) != 0;
    close(ends[1]);
    char byte;
    while (count > 0 && read(ends[0], &byte, 1) == 1)
        count -= byte == '\n';
    printf("%.1f\n", (double)(clock_ns() - start) / 1e6);
    for (int status; wait(&status) > 0;)
        failures += status != 0;
    return failures > 0 || count > 0;
}

int main(int argc, char **argv)
{
    bool once = argc == 2 && strcmp(argv[1], "once") == 0;
    if (argc == 5 && strcmp(argv[1], "spawn") == 0)
        return spawn_all(atoi(argv[2]), argv + 3);
    if (argc == 2 && strcmp(argv[1], "overhead") == 0)
        return measure_overhead();
    if (!once && (argc < 4 || atoi(argv[2]) < 1 || atoi(argv[2]) > MAX_DEPTH))
        return 2;
    if (argc > 4 && setuid((uid_t)atoi(argv[4])) != 0)
        return 1;

    for (int i = 0; i < ELEMENTS; i++)
        ones[i] = 1;
    const char *kind = once ? "host" : strsep(&argv[1], ":");
    size_t count = !once && argv[1] ? (size_t)atoi(argv[1]) : 1;
    if (count == 0)
        return 2;
    struct client *clients = calloc(count, sizeof *clients);
    for (struct client *client = clients; client < clients + count; client++) {
        connect_client(client, kind);
        for (size_t i = 0; i <= (once ? 0 : WARM_UP_JOBS / count); i++) {
            fill(client, 1, 0);
            collect(client);
        }
    }
    puts("ready");
    fflush(stdout);
    if (!once && getchar() != EOF)
        measure(clients, count, (size_t)atoi(argv[2]), atof(argv[3]));
    for (struct client *client = clients; client < clients + count; client++) {
        for (size_t i = 0; i < client->job_count; i++)
            gpujob_job_free(client->jobs[i]);
        gpujob_close(client->gpu);
    }
    free(clients);
    return 0;
}
