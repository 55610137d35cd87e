#include "daemon/metrics/history.h"

#include "daemon/metrics/schema.h"
#include "daemon/metrics/summary.h"
#include "protocol/pack.h"
#include "protocol/unpack.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    DEFAULT_ROWS = 20,
    MAX_ROWS = 5000, /* keeps a reply within MAX_MESSAGE_ELEMENTS */
    MAX_REPLY_BYTES = 8 << 20,
    /* Each span of ids is read in a transaction of its own, so that no query keeps the WAL from restarting.
     */
    SPAN_IDS = 32768,
    BUSY_TIMEOUT_MS = 500,
};

struct history_query {
    enum history_kind kind;
    int64_t limit, before, since_us;
    int64_t uid; /* -1 for all */
    bool by_outcome, failed;
    char op[512]; /* empty for all */
};

static int read_number(const char *key, const msgpack_object *value, int64_t *out, struct error *err)
{
    if (value && (!unpack_int(value, out) || *out < 0))
        return unpack_refuse(err, key, value, "an integer from 0 up");
    return 0;
}

static int read_params(struct history_query *query, const msgpack_object *params, struct error *err)
{
    enum { LIMIT, BEFORE, OP, FAILED, UID, SINCE_US, KEY_COUNT };
    static const char *const keys[] = {"limit", "before", "op", "failed", "uid", "since_us", NULL};
    const msgpack_object *values[KEY_COUNT];
    if (unpack_fields(params, query->kind == HISTORY_JOBS ? "jobs" : "stats", keys, values, err) ||
        read_number(keys[LIMIT], values[LIMIT], &query->limit, err) ||
        read_number(keys[BEFORE], values[BEFORE], &query->before, err) ||
        read_number(keys[UID], values[UID], &query->uid, err) ||
        read_number(keys[SINCE_US], values[SINCE_US], &query->since_us, err))
        return err->code;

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
        .uid = privileged ? -1 : (int64_t)caller,
    };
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
        error_format(err, ERR_NO_MEMORY, "the daemon is out of memory");
    return copy;
}

/* Where matching rows go: to `summary` for stats, else packed into `rows`. */
struct scan {
    int64_t taken, limit;
    struct summary *summary;
    msgpack_sbuffer rows;
    bool out_of_memory;
};

static bool scan_wants_more(const struct scan *scan)
{
    return scan->taken < scan->limit && scan->rows.size < MAX_REPLY_BYTES && !scan->out_of_memory;
}

static int append_row_bytes(void *context, const char *bytes, size_t size)
{
    struct scan *scan = context;
    if (msgpack_sbuffer_write(&scan->rows, bytes, size) != 0)
        scan->out_of_memory = true;
    return 0;
}

static void pack_row(struct scan *scan, sqlite3_stmt *select)
{
    msgpack_packer packer;
    msgpack_packer_init(&packer, scan, append_row_bytes);
    int columns = sqlite3_column_count(select);
    msgpack_pack_map(&packer, (size_t)columns);
    for (int i = 0; i < columns; i++) {
        const char *key = sqlite3_column_name(select, i);
        int type = sqlite3_column_type(select, i);
        if (type == SQLITE_INTEGER)
            pack_key_int(&packer, key, sqlite3_column_int64(select, i));
        else if (type == SQLITE_FLOAT)
            pack_key_double(&packer, key, sqlite3_column_double(select, i));
        else
            pack_key_string(&packer, key, (const char *)sqlite3_column_text(select, i));
    }
    scan->taken++;
}

/* The SQL function that feeds the summary. Rows cost far less taken here than returned one by one, so it
 * lets a row through only to end the scan. */
static void summarise(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    struct scan *scan = sqlite3_user_data(context);
    const char *ops = (const char *)sqlite3_value_text(values[0]);
    struct summary_job job = {
        .ops = text_of(ops ? ops : ""),
        .uid = (uint32_t)sqlite3_value_int64(values[1]),
        .failed = sqlite3_value_int(values[2]),
        .bytes = (uint64_t)sqlite3_value_int64(values[3]),
        .busy_us = sqlite3_value_double(values[4]),
        .total_us = sqlite3_value_double(values[5]),
    };
    scan->out_of_memory = !summary_add(scan->summary, &job);
    scan->taken++;
    sqlite3_result_int(context, !scan_wants_more(scan));
}

enum { BIND_LOW = 1, BIND_HIGH, BIND_UID, BIND_SINCE, BIND_OP };

static int prepare_select(sqlite3 *db, const struct history_query *query, sqlite3_stmt **select)
{
    static const char has_op[] =
        " AND (ops = ?5 OR instr(ops, ?5) AND instr('+' || ops || '+', '+' || ?5 || '+'))";
    const char *outcome = query->failed ? " AND status <> 'ok'" : " AND status = 'ok'";
    const char *take = query->kind == HISTORY_JOBS
                           ? "1"
                           : "summarise(ops, uid, status <> 'ok', bytes_in + bytes_out, "
                             "upload_us + run_us + download_us, total_us)";
    char sql[512];
    /* CASE fixes the order: only rows that pass the filters are taken. */
    snprintf(
        sql, sizeof sql,
        "SELECT * FROM jobs WHERE id BETWEEN ?1 AND ?2 AND CASE WHEN 1%s%s%s%s THEN %s END ORDER BY id DESC",
        query->uid >= 0 ? " AND uid = ?3" : "", query->since_us ? " AND submitted_us >= ?4" : "",
        query->op[0] ? has_op : "", query->by_outcome ? outcome : "", take);
    int code = sqlite3_prepare_v2(db, sql, -1, select, NULL);
    if (code)
        return code;
    if (query->uid >= 0)
        sqlite3_bind_int64(*select, BIND_UID, query->uid);
    if (query->since_us)
        sqlite3_bind_int64(*select, BIND_SINCE, query->since_us);
    if (query->op[0])
        sqlite3_bind_text(*select, BIND_OP, query->op, -1, SQLITE_STATIC);
    return SQLITE_OK;
}

static int scan_spans(sqlite3 *db, const struct history_query *query, struct scan *scan)
{
    sqlite3_stmt *select = NULL;
    int code = sqlite3_create_function(db, "summarise", 6, SQLITE_UTF8, scan, summarise, NULL, NULL);
    if (!code)
        code = prepare_select(db, query, &select);
    for (int64_t below = query->before; !code && scan_wants_more(scan);) {
        int64_t high = 0;
        code = sql_run(db, &high, "SELECT max(id) FROM jobs WHERE id < %" PRId64, below);
        if (code || high <= 0 || high >= below)
            break;
        below = high - SPAN_IDS + 1;
        sqlite3_bind_int64(select, BIND_LOW, below);
        sqlite3_bind_int64(select, BIND_HIGH, high);
        while (scan_wants_more(scan) && sqlite3_step(select) == SQLITE_ROW)
            if (!scan->summary)
                pack_row(scan, select);
        code = sqlite3_reset(select);
    }
    sqlite3_finalize(select);
    return code;
}

static int scan_log(struct joblog *log, const struct history_query *query, struct scan *scan,
                    struct error *err)
{
    sqlite3 *db;
    int64_t version = 0;
    int code = sqlite3_open_v2(joblog_flush(log), &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL);
    if (!code)
        code = sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    if (!code) /* each page is read once */
        code = sql_run(db, NULL, "PRAGMA cache_size = 16");
    if (!code)
        code = schema_read_version(db, &version);
    if (!code && version == SCHEMA_VERSION)
        code = scan_spans(db, query, scan);
    sqlite3_close(db);

    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        joblog_suspect(log);
    if (code)
        return error_set(err, ERR_IO, "cannot read the job log: %s", sqlite3_errstr(code));
    if (version != SCHEMA_VERSION)
        return error_set(err, ERR_IO, "the job log is not of version %d; `gpuctl status` says more",
                         SCHEMA_VERSION);
    return 0;
}

int history_run(struct joblog *log, const struct history_query *query, msgpack_packer *packer,
                struct error *err)
{
    struct scan scan = {.limit = query->limit};
    if (query->kind == HISTORY_STATS) {
        scan.summary = summary_create();
        scan.out_of_memory = !scan.summary;
    }
    int failure = scan_log(log, query, &scan, err);
    if (!failure && scan.out_of_memory)
        failure = error_set(err, ERR_NO_MEMORY, "the daemon is out of memory");

    if (!failure && scan.summary) {
        summary_pack(scan.summary, packer);
    } else if (!failure) {
        msgpack_pack_array(packer, (size_t)scan.taken);
        if (scan.rows.size > 0)
            packer->callback(packer->data, scan.rows.data, scan.rows.size);
    }
    summary_destroy(scan.summary);
    msgpack_sbuffer_destroy(&scan.rows);
    return failure;
}
