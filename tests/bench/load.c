/* A client process that sends small jobs.
 *   load resident|host DEPTH SECONDS [UID]   says "ready", waits for a line, and prints jobs/s, p50 and p99
 * in µs load once                                connects, and exits with its first result load spawn COUNT
 * PROGRAM ARGUMENT        prints the milliseconds until COUNT such commands have printed a line */
#include "client/gpujob.h"
#include "protocol/clock.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ELEMENTS = 65536, WARM_UP_JOBS = 200, MAX_SAMPLES = 1 << 22, MAX_DEPTH = 1024 };

static struct gpujob_error err;
static float ones[ELEMENTS];

static void check(int failed)
{
    if (failed) {
        fprintf(stderr, "load: %s: %s\n", err.name, err.message);
        exit(1);
    }
}

/* The sum of 256 KiB of floats. */
static struct gpujob_job *small_job(struct gpujob *gpu, bool resident)
{
    for (int i = 0; i < ELEMENTS; i++)
        ones[i] = 1;
    struct gpujob_job *job = gpujob_job_new();
    gpujob_job_input(job, &(struct gpujob_type){GPUJOB_F32, 1, {ELEMENTS}}, ones);
    if (resident) {
        struct gpujob_reply *uploaded;
        gpujob_job_output_buffer(job, NULL);
        check(gpujob_run(gpu, job, &uploaded, &err));
        gpujob_job_clear_arrays(job);
        gpujob_job_input_buffer(job, uploaded->buffer);
        gpujob_reply_free(uploaded);
    }
    gpujob_job_step(job, "reduce");
    return job;
}

/* Returns its request. */
static uint32_t collect(struct gpujob *gpu)
{
    struct gpujob_reply *reply;
    check(gpujob_wait(gpu, GPUJOB_ANY, -1, &reply, &err));
    if (gpujob_value_float(reply->value) != ELEMENTS) {
        fprintf(stderr, "load: the sum is wrong\n");
        exit(1);
    }
    uint32_t request = reply->request;
    gpujob_reply_free(reply);
    return request;
}

static void round_trip(struct gpujob *gpu, const struct gpujob_job *job)
{
    check(gpujob_submit(gpu, job, 0, &(uint32_t){0}, &err));
    collect(gpu);
}

static int ascending(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void measure(struct gpujob *gpu, const struct gpujob_job *job, size_t depth, double seconds)
{
    static float samples_us[MAX_SAMPLES];
    static uint64_t sent_ns[2 * MAX_DEPTH];
    size_t done = 0;
    uint64_t start = clock_ns(), now = start;
    for (; now - start < (uint64_t)(seconds * 1e9) && done < MAX_SAMPLES; done++) {
        for (uint32_t request; gpujob_pending(gpu) < depth; sent_ns[request % (2 * MAX_DEPTH)] = now)
            check(gpujob_submit(gpu, job, depth > 1 ? GPUJOB_MORE : 0, &request, &err));
        uint32_t request = collect(gpu);
        now = clock_ns();
        samples_us[done] = (float)(now - sent_ns[request % (2 * MAX_DEPTH)]) / 1000;
    }
    qsort(samples_us, done, sizeof samples_us[0], ascending);
    printf("%.0f %.1f %.1f\n", done * 1e9 / (double)(now - start), samples_us[done / 2],
           samples_us[done * 99 / 100]);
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
    if (!once && (argc < 4 || atoi(argv[2]) < 1 || atoi(argv[2]) > MAX_DEPTH))
        return 2;
    if (argc > 4 && setuid((uid_t)atoi(argv[4])) != 0)
        return 1;

    struct gpujob *gpu;
    check(gpujob_connect(&gpu, NULL, GPUJOB_NO_START, &err));
    struct gpujob_job *job = small_job(gpu, strcmp(argv[1], "resident") == 0);
    for (int i = 0; i < (once ? 1 : WARM_UP_JOBS); i++)
        round_trip(gpu, job);
    puts("ready");
    fflush(stdout);
    if (!once && getchar() != EOF)
        measure(gpu, job, (size_t)atoi(argv[2]), atof(argv[3]));
    gpujob_job_free(job);
    gpujob_close(gpu);
    return 0;
}
