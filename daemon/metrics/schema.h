/* The job log's tables, and bringing an older log up to them. Functions return SQLite codes. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

/* The log's user_version. */
enum { SCHEMA_VERSION = 2 };

/* Only reads. An empty database has version 0, and another program's has -1. */
int schema_read_version(sqlite3 *db, int64_t *version);

/* Runs each migration past `version`, inside the caller's transaction. */
int schema_migrate(sqlite3 *db, int64_t version);

/* Runs a formatted statement to its end. `result`, unless NULL, gets the first column of its last row. */
int sql_run(sqlite3 *db, int64_t *result, const char *format, ...) __attribute__((format(printf, 3, 4)));
