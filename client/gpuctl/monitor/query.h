/* Asking the job log: the filters that jobs, stats and trace share, and paging through rows. */
#pragma once

#include "client/gpuctl/monitor/show.h"

/* A command's flags start with QUERY_FLAGS; its own are numbered from QUERY_FLAG_COUNT. */
enum {
    QUERY_OP,
    QUERY_FAILED,
    QUERY_USER,
    QUERY_SINCE,
    QUERY_BEFORE,
    QUERY_DURING,
    QUERY_LIMIT,
    QUERY_FLAG_COUNT
};

#define QUERY_FLAGS(limit_summary)                                                                           \
    {"op", 0, "OP", "Only jobs with this op, or run of ops such as greyscale+blur"},                         \
        {"failed", 0, NULL, "Only jobs that did not succeed"},                                               \
        {"user", 'u', "USER", "Only this user's jobs, by name or uid"},                                      \
        {"since", 0, "WHEN",                                                                                 \
         "Only jobs since an age (90s, 10m, 2h, 7d) or a local time (2025-03-01 14:30, 14:30)"},             \
        {"before", 0, "ID", "Only jobs with a lower id"},                                                    \
        {"during", 0, "JOB", "Only the other jobs that ran between this one's request and its reply"},       \
    {                                                                                                        \
        "limit", 'n', "N", limit_summary                                                                     \
    }

/* The replies that hold the rows of a query, newest first. */
struct job_rows {
    struct gpujob_reply **replies;
    size_t reply_count;
    const struct gpujob_value **rows;
    size_t count;
};

/* These return 0, or an exit status after saying why. */

/* Reads the value of --user. */
int query_read_user(const char *typed, uint64_t *uid);

/* The caller frees `rows`, after a failure too. */
int query_jobs(const struct invocation *call, uint64_t default_limit, struct job_rows *rows);
void job_rows_free(struct job_rows *rows);

/* The caller frees `*reply`. */
int query_stats(const struct invocation *call, struct gpujob_reply **reply);
