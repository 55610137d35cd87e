#include "daemon/base/heap.h"
#include "daemon/metrics/log_place.h"
#include "daemon/open_device.h"
#include "daemon/restart.h"
#include "daemon/server.h"
#include "daemon/systemd.h"

#include <signal.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2 };

/* A fault after this long is a first fault again. */
#define HEALTHY_NS (60 * NS_PER_S)

static int serve(struct restart *run, int argc, char **argv)
{
    static struct listener listener;
    struct settings *settings = &run->settings;
    struct error err;
    if (run->listen_fd >= 0 ? listener_adopt(&listener, run->listen_fd, &run->socket, &err)
                            : listener_bind(&listener, settings, &err)) {
        log_line("%s", err.message);
        return EXIT_FAILURE;
    }
    if (settings->db_is_default)
        log_place_claim(settings->db);
    struct device *device = open_device(settings, &err);
    if (!device) {
        log_line("cannot open the device: %s", err.message);
        listener_close(&listener);
        return EXIT_FAILURE;
    }

    if (device->target.backend == BACKEND_CUDA) /* so that a restart does not fall back to the CPU */
        settings->backend = CHOOSE_CUDA;
    uint64_t started_ns = clock_ns();
    enum server_end end = server_run(&listener, device, settings, argc, argv);
    if (end == SERVER_LOST_DEVICE) {
        run->listen_fd = listener.fd;
        run->socket = listener.file;
        run->faults = clock_ns() - started_ns < HEALTHY_NS ? run->faults + 1 : 1;
        restart_execute(run, argv);
    }
    listener_close(&listener);
    return end == SERVER_STOPPED ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    server_defer_reloads();
    struct restart run = {.listen_fd = systemd_listening_fd(), .socket.lock_fd = -1};
    enum command command = COMMAND_SERVE;
    struct error err;
    if (!restart_resume(&run) && settings_load(&run.settings, &command, argc, argv, &err)) {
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

    inherited_raise_limits();
    /* A client's closed socket, or its file past the size limit, is only an error to report. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    heap_configure();
    return serve(&run, argc, argv);
}
