/* The loop: from the first client to a clean end. */
#pragma once

#include "daemon/rpc/listener.h"

enum server_end { SERVER_STOPPED, SERVER_LOST_DEVICE, SERVER_FAILED };

/* Takes the device. `argv` is for reloading the settings. The job log is complete when it returns. Threads
 * may still be stuck in a lost device or a hung file, so the caller must then exit or execute. */
enum server_end server_run(struct listener *listener, struct device *device, const struct settings *settings,
                           int argc, char **argv);
