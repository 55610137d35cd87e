/* Turns waiting rows into INSERT statements on the `jobs` table. */
#pragma once

#include "daemon/metrics/row.h"

#include <sqlite3.h>

struct inserter;

/* NULL if out of memory. `backend` outlives it. */
struct inserter *inserter_create(const char *backend);
void inserter_destroy(struct inserter *inserter);

/* Inserts inside the caller's transaction, and adds the number of new rows to `*inserted`: one whose id is
 * taken is left out. Returns an SQLite code. */
int inserter_run(struct inserter *inserter, sqlite3 *db, const struct row *const *rows, size_t count,
                 uint64_t *inserted);

/* Lets go of the connection that inserter_run last used. */
void inserter_release(struct inserter *inserter);
