#include "client/gpuctl/monitor/query.h"

#include "protocol/clock.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_ROWS = 5000 }; /* the most that the daemon gives at once */

/* What a number is when its flag is absent. */
#define UNSET UINT64_MAX

struct filters {
    const char *op;
    bool failed;
    uint64_t uid, since_us, before, during, limit;
};

int query_read_user(const char *typed, uint64_t *uid)
{
    char *end;
    const struct passwd *user = getpwnam(typed);
    *uid = user ? user->pw_uid : strtoull(typed, &end, 10);
    if (!user && (*typed < '0' || *typed > '9' || *end || *uid > UINT32_MAX))
        return fail(EXIT_USAGE, "--user is \"%s\"; it must be a user's name or a uid", typed);
    return 0;
}

static bool read_age(const char *typed, double *seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}};
    char *unit;
    double amount = strtod(typed, &unit);
    if (unit == typed || unit != typed + strspn(typed, "0123456789."))
        return false;
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (strcmp(unit, units[i].name) == 0) {
            *seconds = amount * units[i].seconds;
            return true;
        }
    }
    return false;
}

/* A time without a date is today's. */
static bool read_local_time(const char *typed, time_t *when)
{
    static const char *const formats[] = {
        "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M",
        "%Y-%m-%d",          "%H:%M:%S",          "%H:%M"};
    time_t now = time(NULL);
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        struct tm parts;
        localtime_r(&now, &parts);
        parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
        const char *end = strptime(typed, formats[i], &parts);
        if (end && !*end) {
            int day = parts.tm_mday;
            parts.tm_isdst = -1;
            *when = mktime(&parts);
            return parts.tm_mday == day;
        }
    }
    return false;
}

static int read_since(const char *typed, uint64_t *since_us)
{
    double seconds, us;
    time_t when;
    if (read_age(typed, &seconds))
        us = (double)clock_unix_us() - 1e6 * seconds;
    else if (read_local_time(typed, &when))
        us = 1e6 * (double)when;
    else
        return fail(
            EXIT_USAGE,
            "--since is \"%s\"; it must be an age such as 90s, 10m, 2h or 7d, or a local time such as "
            "\"2025-03-01 14:30\" or 14:30",
            typed);
    *since_us = us > 0 ? (uint64_t)us : 0;
    return 0;
}

static int read_filters(const struct invocation *call, uint64_t default_limit, struct filters *filters)
{
    const char *const *values = call->values;
    *filters = (struct filters){.op = values[QUERY_OP],
                                .failed = values[QUERY_FAILED] != NULL,
                                .uid = UNSET,
                                .since_us = UNSET,
                                .before = UNSET,
                                .during = UNSET,
                                .limit = default_limit};
    if (filters->op && !*filters->op)
        return fail(EXIT_USAGE, "--op is empty; it must be an op's name, such as blur");
    if ((values[QUERY_USER] && query_read_user(values[QUERY_USER], &filters->uid)) ||
        (values[QUERY_SINCE] && read_since(values[QUERY_SINCE], &filters->since_us)) ||
        flag_number(call, QUERY_BEFORE, 1, INT64_MAX, &filters->before) ||
        flag_number(call, QUERY_DURING, 1, INT64_MAX, &filters->during) ||
        flag_number(call, QUERY_LIMIT, 1, INT64_MAX, &filters->limit))
        return EXIT_USAGE;
    return 0;
}

static void add_number(struct gpujob_params *params, const char *key, uint64_t number)
{
    if (number != UNSET)
        gpujob_params_int(params, key, (int64_t)number);
}

static int ask(struct gpujob *gpu, const char *method, const struct filters *filters,
               struct gpujob_reply **reply)
{
    struct gpujob_params *params = gpujob_params_new();
    if (!params)
        return fail(EXIT_FAILED, "out of memory");
    gpujob_params_string(params, "op", filters->op);
    if (filters->failed)
        gpujob_params_bool(params, "failed", true);
    add_number(params, "uid", filters->uid);
    add_number(params, "since_us", filters->since_us);
    add_number(params, "before", filters->before);
    add_number(params, "during", filters->during);
    add_number(params, "limit", filters->limit);

    struct gpujob_error cause;
    int failure = gpujob_call(gpu, method, params, reply, &cause) ? report_daemon_error(NULL, &cause) : 0;
    gpujob_params_free(params);
    return failure;
}

static void keep_page(struct job_rows *rows, struct gpujob_reply *reply)
{
    size_t count = gpujob_value_count(reply->result);
    rows->replies = resize_array(rows->replies, rows->reply_count + 1, sizeof(struct gpujob_reply *));
    rows->replies[rows->reply_count++] = reply;
    rows->rows = resize_array(rows->rows, rows->count + count, sizeof(const struct gpujob_value *));
    for (size_t i = 0; i < count; i++)
        rows->rows[rows->count++] = gpujob_value_at(reply->result, i);
}

int query_jobs(const struct invocation *call, uint64_t default_limit, struct job_rows *rows)
{
    struct filters filters;
    struct gpujob *gpu = NULL;
    *rows = (struct job_rows){0};
    int failure = read_filters(call, default_limit, &filters);
    if (!failure)
        failure = connect_daemon(call, 0, &gpu);

    /* A page of long rows may be cut short, so only an empty one is the last. */
    for (uint64_t wanted = filters.limit; !failure && rows->count < wanted;) {
        struct gpujob_reply *reply;
        filters.limit = wanted - rows->count < PAGE_ROWS ? wanted - rows->count : PAGE_ROWS;
        failure = ask(gpu, "jobs", &filters, &reply);
        if (failure)
            break;
        keep_page(rows, reply);
        if (gpujob_value_count(reply->result) == 0)
            break;
        filters.before = value_uint(rows->rows[rows->count - 1], "id");
    }
    gpujob_close(gpu);
    return failure;
}

void job_rows_free(struct job_rows *rows)
{
    for (size_t i = 0; i < rows->reply_count; i++)
        gpujob_reply_free(rows->replies[i]);
    free(rows->replies);
    free(rows->rows);
}

int query_stats(const struct invocation *call, struct gpujob_reply **reply)
{
    struct filters filters;
    struct gpujob *gpu = NULL;
    int failure = read_filters(call, UNSET, &filters);
    if (!failure)
        failure = connect_daemon(call, 0, &gpu);
    if (!failure)
        failure = ask(gpu, "stats", &filters, reply);
    gpujob_close(gpu);
    return failure;
}
