#pragma once

#include "daemon/rpc/rpc.h"

/* The result of the `status` method, as `viewer` may see it. It reads only what the loop already knows. */
void status_pack(struct rpc *rpc, const struct user *viewer, msgpack_packer *packer);
