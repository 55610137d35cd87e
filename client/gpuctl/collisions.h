/* Finding, before any job runs, results that would land on each other or on an input. Whether a result is a
 * file at all, and its extension, are known only once its input is decoded, so the few whose names agree up
 * to there are rehearsed. */
#pragma once

#include "client/gpuctl/items.h"

/* Each returns 0, or EXIT_USAGE after saying why. */

/* Refuses what the names alone show, and lists in `suspects`, which has room for all, the items to rehearse.
 */
int collisions_screen(const struct order *order, const struct items *items, struct item **suspects,
                      size_t *count);

/* Refuses what the rehearsal showed. */
int collisions_confirm(const struct items *items, struct item **suspects, size_t count);
