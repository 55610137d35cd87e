#include "daemon/metrics/scan.h"

#include "daemon/base/basics.h"
#include "protocol/pack.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_REPLY_BYTES = 8 << 20,
    /* Each span of ids is read in its own transaction, so that no query keeps the WAL from restarting. */
    SPAN_IDS = 32768,
    BUSY_TIMEOUT_MS = 2000, /* without a WAL, readers wait for each commit */
};

static bool scan_wants_more(const struct scan *scan)
{
    return scan->taken < scan->search->query->limit && scan->rows.size < MAX_REPLY_BYTES &&
           !scan->out_of_memory;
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

/* SQLite's time goes by the instructions that it interprets, so the sums are left to C. The table's last
 * column comes first, which decodes a row's header in one go. */
#define SUMMARISE "summarise(total_us, download_us, run_us, upload_us, status, bytes_out, bytes_in, ops, uid)"
enum { TOTAL_US, DOWNLOAD_US, RUN_US, UPLOAD_US, STATUS, BYTES_OUT, BYTES_IN, OPS, UID, ARGUMENT_COUNT };

static struct text text_of_value(sqlite3_value *value)
{
    const char *text = (const char *)sqlite3_value_text(value);
    return text_of(text ? text : "");
}

/* The SQL function that feeds the summary. Rows cost far less taken here than returned one by one, so it
 * lets a row through only to end the scan. */
static void summarise(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    struct scan *scan = sqlite3_user_data(context);
    struct summary_job job = {
        .ops = text_of_value(values[OPS]),
        .uid = (uint32_t)sqlite3_value_int64(values[UID]),
        .failed = !text_is(text_of_value(values[STATUS]), "ok"),
        .bytes = (uint64_t)sqlite3_value_int64(values[BYTES_IN]) +
                 (uint64_t)sqlite3_value_int64(values[BYTES_OUT]),
        .busy_us = sqlite3_value_double(values[UPLOAD_US]) + sqlite3_value_double(values[RUN_US]) +
                   sqlite3_value_double(values[DOWNLOAD_US]),
        .total_us = sqlite3_value_double(values[TOTAL_US]),
    };
    scan->out_of_memory = !summary_add(scan->summary, &job);
    scan->taken++;
    sqlite3_result_int(context, !scan_wants_more(scan));
}

enum { BIND_LOW = 1, BIND_HIGH, BIND_UID, BIND_SINCE, BIND_OP, BIND_DURING, BIND_VISIBLE_UID };

static int prepare_select(sqlite3 *db, const struct history_query *query, sqlite3_stmt **select)
{
    static const char has_op[] =
        " AND (ops = ?5 OR instr(ops, ?5) AND instr('+' || ops || '+', '+' || ?5 || '+'))";
    /* SQLite runs each subquery once. A job that is missing, or is another user's, gives NULL, and so no
     * rows. */
#define THAT_JOB " FROM jobs WHERE id = ?6 AND ?7 IN (-1, uid))"
    static const char ran_during[] = " AND submitted_us + total_us > (SELECT submitted_us" THAT_JOB
                                     " AND submitted_us + queue_us < (SELECT submitted_us + total_us" THAT_JOB
                                     " AND stream NOT NULL AND id <> ?6";
    const char *outcome = query->failed ? " AND status <> 'ok'" : " AND status = 'ok'";
    const char *take = query->kind == HISTORY_JOBS ? "1" : SUMMARISE;
    char sql[1024];
    /* CASE fixes the order: only rows that pass the filters are taken. */
    snprintf(sql, sizeof sql,
             "SELECT * FROM jobs WHERE id BETWEEN ?1 AND ?2 AND CASE WHEN 1%s%s%s%s%s THEN %s END ORDER BY "
             "id DESC",
             query->uid >= 0 ? " AND uid = ?3" : "", query->since_us ? " AND submitted_us >= ?4" : "",
             query->op[0] ? has_op : "", query->by_outcome ? outcome : "",
             query->during >= 0 ? ran_during : "", take);
    int code = sqlite3_prepare_v2(db, sql, -1, select, NULL);
    if (code)
        return code;
    if (query->uid >= 0)
        sqlite3_bind_int64(*select, BIND_UID, query->uid);
    if (query->since_us)
        sqlite3_bind_int64(*select, BIND_SINCE, query->since_us);
    if (query->op[0])
        sqlite3_bind_text(*select, BIND_OP, query->op, -1, SQLITE_STATIC);
    if (query->during >= 0) {
        sqlite3_bind_int64(*select, BIND_DURING, query->during);
        sqlite3_bind_int64(*select, BIND_VISIBLE_UID, query->visible_uid);
    }
    return SQLITE_OK;
}

/* Takes the next span that has a row, and gives its highest id; 0 if there is none. */
static int claim_span(sqlite3 *db, struct search *search, int64_t *high)
{
    *high = 0;
    pthread_mutex_lock(&search->lock);
    int code = sql_run(db, high, "SELECT max(id) FROM jobs WHERE id < %" PRId64, search->below);
    if (code || *high < search->query->lowest || *high >= search->below)
        *high = 0;
    search->below = *high > 0 ? *high - SPAN_IDS + 1 : 0;
    pthread_mutex_unlock(&search->lock);
    return code;
}

static int scan_spans(sqlite3 *db, struct scan *scan)
{
    sqlite3_stmt *select = NULL;
    int code =
        sqlite3_create_function(db, "summarise", ARGUMENT_COUNT, SQLITE_UTF8, scan, summarise, NULL, NULL);
    if (!code)
        code = prepare_select(db, scan->search->query, &select);
    while (!code && scan_wants_more(scan)) {
        int64_t high;
        code = claim_span(db, scan->search, &high);
        if (high == 0)
            break;
        sqlite3_bind_int64(select, BIND_LOW, MAX(high - SPAN_IDS + 1, scan->search->query->lowest));
        sqlite3_bind_int64(select, BIND_HIGH, high);
        while (scan_wants_more(scan) && sqlite3_step(select) == SQLITE_ROW)
            if (!scan->summary)
                pack_row(scan, select);
        code = sqlite3_reset(select);
    }
    sqlite3_finalize(select);
    return code;
}

void scan_run(struct scan *scan)
{
    if (scan->search->query->kind == HISTORY_STATS) {
        scan->summary = summary_create();
        scan->out_of_memory = !scan->summary;
    }
    sqlite3 *db;
    int code = sqlite3_open_v2(scan->search->path, &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL);
    if (!code)
        code = sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    if (!code) /* each page is read once */
        code = sql_run(db, NULL, "PRAGMA cache_size = 16");
    if (!code)
        code = schema_read_version(db, &scan->version);
    if (!code && scan_knows_version(scan))
        code = scan_spans(db, scan);
    sqlite3_close(db);
    scan->code = code;
}

void scan_free(struct scan *scan)
{
    summary_destroy(scan->summary);
    msgpack_sbuffer_destroy(&scan->rows);
}
