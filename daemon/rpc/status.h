#pragma once

#include "daemon/rpc/hub.h"

/* The result of the `status` method, as `viewer` may see it. It reads only what the loop already knows. */
void status_pack(struct hub *hub, const struct user *viewer, msgpack_packer *packer);
