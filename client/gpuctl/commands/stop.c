#include "client/gpuctl/connection.h"
#include "protocol/address.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FLAG_DRAIN };

enum { EXIT_WAIT_MS = 60000 };

/* A descriptor that becomes readable when the daemon has exited. -1 unless the kernel and the daemon agree on
 * its pid, which they do not across pid namespaces or when systemd made the socket. */
static int watch_daemon(struct gpujob *gpu)
{
    struct sockaddr_un address;
    struct error err;
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return -1;
    if (address_from_path(&address, gpujob_socket_path(gpu), &err) == 0 &&
        connect(probe, (struct sockaddr *)&address, sizeof address) == 0)
        getsockopt(probe, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    close(probe);

    struct gpujob_reply *status;
    if (gpujob_call(gpu, "status", NULL, &status, NULL))
        return -1;
    bool is_listener = gpujob_value_int(gpujob_value_get(status->result, "pid")) == peer.pid;
    gpujob_reply_free(status);
    return is_listener ? (int)syscall(SYS_pidfd_open, peer.pid, 0) : -1;
}

static int run_stop(const struct invocation *call)
{
    struct gpujob *gpu;
    struct gpujob_error cause;
    int status = connect_daemon(call, GPUJOB_NO_START, &gpu);
    if (status)
        return status;
    struct pollfd exited = {.fd = watch_daemon(gpu), .events = POLLIN};
    bool drain = call->values[FLAG_DRAIN] != NULL;
    struct gpujob_params *params = or_exit(gpujob_params_new());
    if (drain)
        gpujob_params_bool(params, "drain", true);
    if (gpujob_call(gpu, "stop", params, NULL, &cause))
        status = report_daemon_error(NULL, &cause);
    gpujob_params_free(params);
    gpujob_close(gpu);
    if (exited.fd < 0)
        return status;
    if (status == 0 && poll(&exited, 1, drain ? -1 : EXIT_WAIT_MS) == 0)
        status = fail(EXIT_FAILED, "the daemon is still finishing its jobs after %d s", EXIT_WAIT_MS / 1000);
    close(exited.fd);
    return status;
}

const struct command command_stop = {
    .name = "stop",
    .summary = "Stop the daemon",
    .description = "Running jobs finish, queued ones fail, and named buffers are lost. Only root and\n"
                   "the daemon's own user may stop it.\n",
    .examples = "gpuctl stop\n"
                "gpuctl stop --drain\n",
    .flags = {[FLAG_DRAIN] = {"drain", 0, NULL, "Refuse new jobs, but finish the queued ones too"}},
    .run = run_stop,
};
