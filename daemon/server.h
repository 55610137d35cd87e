/* The loop: from the first client to a clean end. */
#pragma once

#include "daemon/rpc/listener.h"

enum server_end { SERVER_STOPPED, SERVER_LOST_DEVICE, SERVER_FAILED };

/* Holds back SIGHUP, which would end the process, until the loop runs. No other signal stays blocked. */
void server_defer_reloads(void);

/* Takes the device. A reload reads `argv` again and changes `settings`. The job log is complete when it
 * returns. Threads may still be stuck in a lost device or a hung file, so the caller must then exit or
 * execute. */
enum server_end server_run(struct listener *listener, struct device *device, struct settings *settings,
                           int argc, char **argv);
