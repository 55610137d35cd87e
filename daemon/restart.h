/* A lost CUDA context stays lost until the process ends, so the daemon executes itself again. Its socket
 * stays open, and clients that connect meanwhile only wait. */
#pragma once

#include "daemon/rpc/socket_file.h"
#include "daemon/settings.h"

/* What one run hands to the next. */
struct restart {
    pid_t pid;
    int listen_fd;
    struct socket_file socket;
    struct settings settings; /* those in force, whatever has become of their file */
    unsigned faults;          /* in quick succession */
};

/* False unless this run is a restart. If faults repeat, it first waits, longer each time. */
bool restart_resume(struct restart *restart);

/* Returns only on failure. */
void restart_execute(struct restart *restart, char *const *argv);
