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

bool restart_resume(struct restart *restart)
{
    char *text = getenv(HANDOVER_VARIABLE);
    if (!text || strtol(text, &text, 10) != getpid())
        return false;
    restart->listen_fd = (int)strtol(text, &text, 10);
    restart->lock_fd = (int)strtol(text, &text, 10);
    restart->backend = (enum backend_choice)strtol(text, &text, 10);
    restart->faults = (unsigned)strtol(text, &text, 10);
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
            fcntl(fd, F_SETFD, fd == restart->listen_fd || fd == restart->lock_fd ? 0 : FD_CLOEXEC);
    }
    if (folder)
        closedir(folder);
}

void restart_execute(const struct restart *restart, char *const *argv)
{
    char text[80];
    snprintf(text, sizeof text, "%d %d %d %d %u", getpid(), restart->listen_fd, restart->lock_fd,
             (int)restart->backend, restart->faults);
    setenv(HANDOVER_VARIABLE, text, 1);
    keep_only_socket(restart);
    execv("/proc/self/exe", argv);
    log_line("cannot execute itself again: %s", strerror(errno));
}
