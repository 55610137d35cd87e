/* Telling a person how the work is going, and where its time went. All of it goes to stderr. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether stderr can show a bar. */
bool progress_is_wanted(void);

/* Draws the bar as the report's footer. */
void progress_draw(size_t done, size_t total, uint64_t elapsed_ns);

enum stage { STAGE_DECODE, STAGE_QUEUE, STAGE_COPIES, STAGE_DEVICE, STAGE_ENCODE, STAGE_COUNT };

/* Prints --time's table. `stage_ns` is summed over the threads. */
void progress_print_times(const uint64_t stage_ns[STAGE_COUNT], size_t inputs, int threads,
                          uint64_t elapsed_ns);
