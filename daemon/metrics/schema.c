#include "daemon/metrics/schema.h"

#include <stdarg.h>
#include <stdio.h>

/* Entry n takes a log from version n to n + 1. Released entries never change. */
static const char *const migrations[SCHEMA_VERSION] = {
    "CREATE TABLE jobs (\n"
    "    id INTEGER PRIMARY KEY, submitted_us INTEGER, uid INTEGER, pid INTEGER, client TEXT, label TEXT,\n"
    "    ops TEXT, params TEXT, dtype TEXT, shape TEXT, bytes_in INTEGER, bytes_out INTEGER,\n"
    "    backend TEXT, stream INTEGER, status TEXT, error TEXT,\n"
    "    queue_us INTEGER, upload_us INTEGER, run_us INTEGER, download_us INTEGER, total_us INTEGER\n"
    ");"
    "CREATE TABLE ids (first_unused INTEGER NOT NULL);"
    "INSERT INTO ids VALUES (1);",

    /* Adding a column touches no row, so this is as quick on a full log as on an empty one. */
    "ALTER TABLE jobs ADD COLUMN wait_turn_us INTEGER;"
    "ALTER TABLE jobs ADD COLUMN wait_memory_us INTEGER;"
    "ALTER TABLE jobs ADD COLUMN wait_buffer_us INTEGER;"
    "ALTER TABLE jobs ADD COLUMN wait_compile_us INTEGER;",
};

int sql_run(sqlite3 *db, int64_t *result, const char *format, ...)
{
    char sql[256];
    va_list args;
    va_start(args, format);
    vsnprintf(sql, sizeof sql, format, args);
    va_end(args);

    sqlite3_stmt *statement;
    int code = sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
    if (code != SQLITE_OK)
        return code;
    while (sqlite3_step(statement) == SQLITE_ROW)
        if (result)
            *result = sqlite3_column_int64(statement, 0);
    return sqlite3_finalize(statement);
}

int schema_read_version(sqlite3 *db, int64_t *version)
{
    return sql_run(db, version,
                   "SELECT CASE WHEN user_version = 0 AND EXISTS (SELECT 1 FROM sqlite_master) THEN -1 "
                   "ELSE user_version END FROM pragma_user_version");
}

int schema_migrate(sqlite3 *db, int64_t version)
{
    int code = SQLITE_OK;
    while (code == SQLITE_OK && version >= 0 && version < SCHEMA_VERSION) {
        code = sqlite3_exec(db, migrations[version++], NULL, NULL, NULL);
        if (code == SQLITE_OK)
            code = sql_run(db, NULL, "PRAGMA user_version = %d", (int)version);
    }
    return code;
}
