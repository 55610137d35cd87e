/* The parts of systemd's service protocol that the daemon speaks. Without systemd they do nothing. */
#pragma once

#include <stdint.h>

/* The socket passed by socket activation, or -1. */
int systemd_listening_fd(void);

/* Sends a state such as "READY=1". Never blocks. */
void systemd_notify(const char *state);

/* How often to send WATCHDOG=1; 0 for never. */
uint64_t systemd_watchdog_ms(void);
