#include "daemon/restart.h"

#include "daemon/base/basics.h"
#include "daemon/systemd.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define HANDOVER_VARIABLE "GPUJOBD_RESTART"

enum { MAX_PAUSE_DOUBLINGS = 5 };

/* The variable holds the struct in hex. /proc/self/exe is the same program even after an upgrade. */
enum { HANDOVER_DIGITS = 2 * sizeof(struct restart) };

bool restart_resume(struct restart *restart)
{
    const char *text = getenv(HANDOVER_VARIABLE);
    struct restart handed;
    if (!text || strlen(text) != HANDOVER_DIGITS)
        return false;
    for (size_t i = 0; i < sizeof handed; i++)
        ((unsigned char *)&handed)[i] =
            (unsigned char)strtol((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
    if (handed.pid != getpid())
        return false;
    *restart = handed;
    prctl(PR_SET_NAME, "gpujobd"); /* not "exe" */

    unsigned pause_s = restart->faults < 2 ? 0 : 1U << MIN(restart->faults - 2, MAX_PAUSE_DOUBLINGS);
    if (pause_s > 0)
        log_line("the device has been lost %u times running; waiting %u s", restart->faults, pause_s);
    for (; pause_s > 0; pause_s--) {
        systemd_notify("WATCHDOG=1");
        sleep(1);
    }
    return true;
}

/* Any of the driver's descriptors that survived would keep the lost context alive. */
static void keep_only_socket(const struct restart *restart)
{
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int fd = atoi(entry->d_name);
        if (fd > STDERR_FILENO)
            fcntl(fd, F_SETFD, fd == restart->listen_fd || fd == restart->socket.lock_fd ? 0 : FD_CLOEXEC);
    }
    if (folder)
        closedir(folder);
}

void restart_execute(struct restart *restart, char *const *argv)
{
    char text[HANDOVER_DIGITS + 1];
    restart->pid = getpid();
    for (size_t i = 0; i < sizeof *restart; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const unsigned char *)restart)[i]);
    setenv(HANDOVER_VARIABLE, text, 1);
    keep_only_socket(restart);
    execv("/proc/self/exe", argv);
    log_line("cannot execute itself again: %s", strerror(errno));
}
