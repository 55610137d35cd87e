/* Every user's buffers, for the privileged. */
#pragma once

#include "client/gpuctl/usage/command.h"

/* Returns the exit status. */
int all_buffers_print(const struct invocation *call);
