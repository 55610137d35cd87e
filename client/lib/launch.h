/* Starting a per-user daemon. It is the child of a watcher process, so the caller can learn of an early exit
 * and yet is left with no child to reap. */
#pragma once

#include "protocol/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* The daemon gets a session of its own and none of the caller's descriptors; its output goes to `log`. */
int gj_launch(const char *socket_path, const char *log, pid_t *watcher, struct error *err);

/* Once this is true the watcher is gone too. */
bool gj_launch_ended(pid_t watcher);

/* Ends the watcher and leaves the daemon running. */
void gj_launch_release(pid_t watcher);

/* Fails with no_daemon and the last line of the log. */
int gj_launch_explain(const char *log, struct error *err);
