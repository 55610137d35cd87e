#pragma once

#include "client/gpuctl/steps/chain.h"

/* Whether the steps may move a picture's pixels and yet keep its size, so that its georeferencing and the
 * like would be wrong. */
bool steps_rearrange(const struct chain *chain);
