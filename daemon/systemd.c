#include "daemon/systemd.h"

#include "protocol/address.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_PASSED_FD = 3 };

static uint64_t environment_number(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

int systemd_listening_fd(void)
{
    bool passed =
        environment_number("LISTEN_PID", 0) == (uint64_t)getpid() && environment_number("LISTEN_FDS", 0) > 0;
    return passed ? FIRST_PASSED_FD : -1;
}

void systemd_notify(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address;
    struct error err;
    if (!path || address_from_path(&address, path, &err))
        return;
    if (path[0] == '@')
        address.sun_path[0] = '\0'; /* an abstract name */

    /* Kept open, so that the watchdog is fed even when descriptors have run out. */
    static int fd = -1;
    if (fd < 0)
        fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
}

uint64_t systemd_watchdog_ms(void)
{
    uint64_t pid = (uint64_t)getpid(), timeout_us = environment_number("WATCHDOG_USEC", 0);
    if (timeout_us == 0 || environment_number("WATCHDOG_PID", pid) != pid)
        return 0;
    return timeout_us / 3000 + 1;
}
