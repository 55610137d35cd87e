/* What the daemon inherits from whoever starts it, who may be any one of its clients. */
#pragma once

#include <errno.h>

struct msgpack_packer;

/* Raises the soft resource limits to the hard ones. Call it before any thread is made. */
void inherited_raise_limits(void);

/* The value of status.inherited: the limits that are still in the way, and CUDA_VISIBLE_DEVICES. */
void inherited_pack(struct msgpack_packer *packer);

/* To follow a message about the errno `cause`: names the limit that may be behind it, or is empty. It lasts
 * until the thread's next call. */
const char *inherited_blame(int cause);
