/* Where in one block of memory a job's values and scratch lie. Memory is reused after its last use. */
#pragma once

#include "kernels/graph/graph.h"

/* Sets arena_bytes, and the offsets of the values and the steps' scratch. */
void arena_lay_out(struct graph *graph, const struct graph_request *request);
