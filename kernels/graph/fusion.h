/* Which steps need not store their results. Either leaves steps that are no longer needed. */
#pragma once

#include "kernels/graph/graph.h"

/* Has steps compute, rather than read, the results of elementwise steps, where that is quicker. */
void graph_fuse(struct graph *graph);

/* Where a step would only copy a value, has its result share that value's memory. */
void graph_share_copies(struct graph *graph);
