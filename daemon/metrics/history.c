#include "daemon/metrics/history.h"

#include "daemon/base/basics.h"
#include "daemon/metrics/scan.h"
#include "protocol/unpack.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    DEFAULT_ROWS = 20,
    MAX_ROWS = 5000, /* keeps a reply within MAX_MESSAGE_ELEMENTS */
    MAX_SCANS = 4,
};

static int read_number(const char *key, const msgpack_object *value, int64_t *out, struct error *err)
{
    if (value && (!unpack_int(value, out) || *out < 0))
        return unpack_refuse(err, key, value, "an integer from 0 up");
    return 0;
}

static int read_params(struct history_query *query, const msgpack_object *params, struct error *err)
{
    enum { LIMIT, BEFORE, OP, FAILED, UID, SINCE_US, ID, DURING, KEY_COUNT };
    static const char *const keys[] = {"limit",    "before", "op",     "failed", "uid",
                                       "since_us", "id",     "during", NULL};
    const msgpack_object *values[KEY_COUNT];
    if (unpack_fields(params, query->kind == HISTORY_JOBS ? "jobs" : "stats", keys, values, err) ||
        read_number(keys[LIMIT], values[LIMIT], &query->limit, err) ||
        read_number(keys[BEFORE], values[BEFORE], &query->before, err) ||
        read_number(keys[UID], values[UID], &query->uid, err) ||
        read_number(keys[SINCE_US], values[SINCE_US], &query->since_us, err) ||
        read_number(keys[ID], values[ID], &query->lowest, err) ||
        read_number(keys[DURING], values[DURING], &query->during, err))
        return err->code;
    if (values[ID] && query->lowest < query->before)
        query->before = query->lowest + 1;

    query->by_outcome = values[FAILED] != NULL;
    if (query->by_outcome && !unpack_bool(values[FAILED], &query->failed))
        return unpack_refuse(err, keys[FAILED], values[FAILED], "true or false");

    struct text op = {"", 0};
    if (values[OP] && (!unpack_text(values[OP], &op) || op.size == 0 || op.size >= sizeof query->op))
        return unpack_refuse(err, keys[OP], values[OP], "an op's name, or several joined by +");
    text_copy_utf8(query->op, sizeof query->op, op);

    if (query->kind == HISTORY_JOBS && query->limit > MAX_ROWS)
        return error_set(err, ERR_TOO_LARGE,
                         "limit is %" PRId64 "; it may be up to %d, and `before` gets more", query->limit,
                         MAX_ROWS);
    return 0;
}

struct history_query *history_parse(enum history_kind kind, const msgpack_object *params, uid_t caller,
                                    bool privileged, struct error *err)
{
    struct history_query query = {
        .kind = kind,
        .limit = kind == HISTORY_JOBS ? DEFAULT_ROWS : INT64_MAX,
        .before = INT64_MAX,
        .during = -1,
        .visible_uid = privileged ? -1 : (int64_t)caller,
    };
    query.uid = query.visible_uid;
    if (read_params(&query, params, err))
        return NULL;
    if (!privileged && query.uid != caller) {
        error_format(err, ERR_DENIED,
                     "the jobs of uid %" PRId64 " are shown only to it, root and the daemon's user",
                     query.uid);
        return NULL;
    }
    struct history_query *copy = malloc(sizeof *copy);
    if (copy)
        *copy = query;
    else
        (void)error_host_memory(err);
    return copy;
}

/* Summing a whole log takes about as long as a person will wait, so several threads share it. */
static size_t count_scans(const struct history_query *query)
{
    cpu_set_t cores;
    if (query->kind != HISTORY_STATS || query->limit != INT64_MAX ||
        sched_getaffinity(0, sizeof cores, &cores))
        return 1;
    size_t scans = (size_t)CPU_COUNT(&cores) / 2 + 1;
    return scans < MAX_SCANS ? scans : MAX_SCANS;
}

/* The further scans take only what CPU time jobs leave. */
static void *run_scan(void *scan)
{
    setpriority(PRIO_PROCESS, (id_t)gettid(), PRIO_MAX - 1);
    scan_run(scan);
    return NULL;
}

static int check_scan(struct joblog *log, const struct scan *scan, struct error *err)
{
    if (scan->code == SQLITE_CORRUPT || scan->code == SQLITE_NOTADB)
        joblog_suspect(log);
    if (scan->code)
        return error_set(err, ERR_IO, "cannot read the job log: %s", sqlite3_errstr(scan->code));
    if (!scan_knows_version(scan))
        return error_set(err, ERR_IO, "the job log is not of version %d or older; `gpuctl status` says more",
                         SCHEMA_VERSION);
    return scan->out_of_memory ? error_host_memory(err) : 0;
}

int history_run(struct joblog *log, const struct history_query *query, msgpack_packer *packer,
                struct error *err)
{
    struct search search = {
        .query = query, .path = joblog_flush(log), .lock = PTHREAD_MUTEX_INITIALIZER, .below = query->before};
    struct scan scans[MAX_SCANS];
    pthread_t threads[MAX_SCANS];
    for (size_t i = 0; i < MAX_SCANS; i++)
        scans[i] = (struct scan){.search = &search};

    size_t count = 1, wanted = count_scans(query);
    while (count < wanted && pthread_create(&threads[count], NULL, run_scan, &scans[count]) == 0)
        count++;
    struct scan *first = &scans[0];
    scan_run(first);
    int failure = check_scan(log, first, err);
    for (size_t i = 1; i < count; i++) {
        pthread_join(threads[i], NULL);
        if (!failure)
            failure = check_scan(log, &scans[i], err);
        if (!failure && !summary_merge(first->summary, scans[i].summary))
            failure = error_host_memory(err);
        scan_free(&scans[i]);
    }

    if (!failure && first->summary) {
        summary_pack(first->summary, packer);
    } else if (!failure) {
        msgpack_pack_array(packer, (size_t)first->taken);
        if (first->rows.size > 0)
            packer->callback(packer->data, first->rows.data, first->rows.size);
    }
    scan_free(first);
    return failure;
}
