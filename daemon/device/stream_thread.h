/* A stream and the thread that drives it. With a thread each, a job is plain blocking code, and one job's
 * copies overlap another's kernels by themselves. */
#pragma once

#include "daemon/device/work.h"

struct stream_thread;

/* Finished works are posted to `mailbox`. NULL on failure. */
struct stream_thread *stream_thread_start(struct device *device, bool express, struct mailbox *mailbox,
                                          struct error *err);
/* Waits for the works that it holds. */
void stream_thread_stop(struct stream_thread *thread);

/* Takes a list of works, linked by their letters. Never blocks. */
void stream_thread_submit(struct stream_thread *thread, struct list *works);

/* Whether the device has kept the stream waiting for far longer than its work should take. */
bool stream_thread_is_stuck(const struct stream_thread *thread, uint64_t now_ns);
