/* Reading the job log's matching rows, newest first. Several scans, each on a thread, may share a search. */
#pragma once

#include "daemon/metrics/history.h"
#include "daemon/metrics/schema.h"
#include "daemon/metrics/summary.h"

#include <pthread.h>

struct history_query {
    enum history_kind kind;
    int64_t limit, before, since_us;
    int64_t uid; /* -1 for all */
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
    int64_t version;         /* the log's; one of another version is not read */
    bool out_of_memory;
};

/* Blocks until the search has no more rows, or this scan has all that the query wants. */
void scan_run(struct scan *scan);
void scan_free(struct scan *scan);
