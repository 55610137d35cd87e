/* Reading the job log's matching rows, newest first. Several scans, each on a thread, may share a search. */
#pragma once

#include "daemon/metrics/history.h"
#include "daemon/metrics/schema.h"
#include "daemon/metrics/summary.h"

#include <pthread.h>

struct history_query {
    enum history_kind kind;
    int64_t limit, since_us;
    int64_t lowest, before; /* ids */
    int64_t during;         /* a job's id, or -1 */
    int64_t uid;            /* -1 for all */
    int64_t visible_uid;    /* the only one whose rows the caller may see; -1 for all */
    bool by_outcome, failed;
    char op[512]; /* empty for all */
};

struct search {
    const struct history_query *query;
    const char *path;
    pthread_mutex_t lock;
    int64_t below; /* no scan has yet claimed the ids under this */
};

/* Starts zeroed, but for `search`. */
struct scan {
    struct search *search;
    int64_t taken;
    struct summary *summary; /* where rows go for stats */
    msgpack_sbuffer rows;    /* and for jobs, as maps */
    int code;                /* SQLite's */
    int64_t version;         /* the log's */
    bool out_of_memory;
};

/* An older log is read as it is, since its writer may not have been able to migrate it yet. */
static inline bool scan_knows_version(const struct scan *scan)
{
    return scan->version >= 1 && scan->version <= SCHEMA_VERSION;
}

/* Blocks until the search has no more rows, or this scan has all that the query wants. */
void scan_run(struct scan *scan);
void scan_free(struct scan *scan);
