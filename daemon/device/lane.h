/* A stream and the thread that drives it. With a thread each, a job is plain blocking code, and one job's
 * copies overlap another's kernels by themselves. */
#pragma once

#include "daemon/device/work.h"

struct lane;

/* Finished works are posted to `mailbox`. NULL on failure. */
struct lane *lane_start(struct device *device, bool express, struct mailbox *mailbox, struct error *err);
/* Waits for the works that it holds. */
void lane_stop(struct lane *lane);

/* Takes a list of works, linked by their letters. Never blocks. */
void lane_submit(struct lane *lane, struct list *works);

/* Whether the device has kept the lane waiting for far longer than its work should take. */
bool lane_is_stuck(const struct lane *lane, uint64_t now_ns);
