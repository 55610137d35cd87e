#include "daemon/restart.h"
#include "daemon/server.h"
#include "daemon/systemd.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2 };

/* A fault after this long is a first fault again. */
#define HEALTHY_NS (60 * NS_PER_S)

static struct device *open_gpu(unsigned index, struct error *err)
{
#ifdef GPUJOB_HAVE_CUDA
    return cuda_device_open(index, err);
#else
    (void)index;
    error_format(err, ERR_NOT_FOUND, "this gpujobd was built without CUDA");
    return NULL;
#endif
}

static struct device *open_device(const struct settings *settings, struct error *err)
{
    if (settings->backend != CHOOSE_CPU) {
        struct device *gpu = open_gpu(settings->device, err);
        if (gpu || settings->backend == CHOOSE_CUDA)
            return gpu;
        log_line("using the CPU: %s", err->message);
    }
    return cpu_device_open(err);
}

static int serve(struct settings *settings, int argc, char **argv)
{
    static struct listener listener;
    struct restart restart = {.listen_fd = systemd_listening_fd(), .lock_fd = -1};
    struct error err;
    if (restart_resume(&restart))
        settings->backend = restart.backend;
    if (restart.listen_fd >= 0 ? listener_adopt(&listener, restart.listen_fd, restart.lock_fd, &err)
                               : listener_bind(&listener, settings, &err)) {
        log_line("%s", err.message);
        return EXIT_FAILURE;
    }
    struct device *device = open_device(settings, &err);
    if (!device) {
        log_line("cannot open the device: %s", err.message);
        listener_close(&listener);
        return EXIT_FAILURE;
    }

    restart.backend = device->target.backend == BACKEND_CUDA ? CHOOSE_CUDA : CHOOSE_CPU;
    uint64_t started_ns = clock_ns();
    enum server_end end = server_run(&listener, device, settings, argc, argv);
    if (end == SERVER_LOST_DEVICE) {
        restart.listen_fd = listener.fd;
        restart.lock_fd = listener.lock_fd;
        restart.faults = clock_ns() - started_ns < HEALTHY_NS ? restart.faults + 1 : 1;
        restart_execute(&restart, argv);
    }
    listener_close(&listener);
    return end == SERVER_STOPPED ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct settings settings;
    enum command command;
    struct error err;
    if (settings_load(&settings, &command, argc, argv, &err)) {
        log_line("%s", err.message);
        return EXIT_USAGE;
    }
    if (command == COMMAND_HELP)
        settings_print_help();
    else if (command == COMMAND_VERSION)
        puts("gpujobd " GPUJOB_VERSION);
    else if (command == COMMAND_CHECK)
        puts("the settings are valid");
    if (command != COMMAND_SERVE)
        return EXIT_SUCCESS;

    /* A client's closed socket, or its file past the size limit, is only an error to report. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Messages of a few MiB reuse the heap, and cause no page faults; larger ones go back to the system. */
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, 16 * MIB);
    return serve(&settings, argc, argv);
}
