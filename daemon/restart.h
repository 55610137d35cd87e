/* A lost CUDA context stays lost until the process ends, so the daemon executes itself again. Its socket
 * stays open, and clients that connect meanwhile only wait. */
#pragma once

#include "daemon/settings.h"

/* What one run hands to the next. */
struct restart {
    int listen_fd, lock_fd;
    enum backend_choice backend;
    unsigned faults; /* in quick succession */
};

/* False unless this run is a restart. If faults repeat, it first waits, longer each time. */
bool restart_resume(struct restart *restart);

/* Returns only on failure. */
void restart_execute(const struct restart *restart, char *const *argv);
