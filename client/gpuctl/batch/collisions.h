/* Finding, before any job runs, results that would land on each other or on an input. Whether a result is a
 * file at all, and its extension, are known only once its input is decoded, so the few whose names agree up
 * to there are decoded and planned first. */
#pragma once

#include "client/gpuctl/batch/items.h"

/* Each returns 0, or EXIT_USAGE after saying why. */

/* Refuses what the names alone show, and lists in `suspects`, which has room for all, the items in doubt. */
int collisions_screen(const struct submission *submission, const struct items *items, struct item **suspects,
                      size_t *count);

/* Refuses what the suspects' outputs, now found, show. */
int collisions_confirm(const struct items *items, struct item **suspects, size_t count);
