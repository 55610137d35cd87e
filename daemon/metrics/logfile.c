#include "daemon/metrics/logfile.h"

#include "daemon/base/inherited.h"
#include "daemon/metrics/log_place.h"
#include "daemon/metrics/schema.h"
#include "protocol/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    FILE_MODE = 0640,
    BUSY_TIMEOUT_MS = 200,
    TRIM_STEP_ROWS = 4096, /* on top of as many as the transaction inserts */
    WAL_CHECKPOINT_BYTES = 16 << 20,
    WAL_MAX_BYTES = 64 << 20,
    SPARE_BYTES = 1 << 20, /* the file leaves this much of the disk, so that it can still be trimmed */
    ID_RESERVATION = 1000000000,
};

bool logfile_init(struct logfile *file, const char *path, const char *backend)
{
    *file = (struct logfile){.inserter = inserter_create(backend)};
    /* SQLite gives special meanings to some relative names, such as ":memory:". */
    snprintf(file->path, sizeof file->path, "%s%s", path[0] == '/' ? "" : "./", path);
    return file->inserter != NULL;
}

static void disconnect(struct logfile *file)
{
    inserter_release(file->inserter);
    sqlite3_close(file->db);
    file->db = NULL;
    file->wal_bytes = 0;
}

void logfile_close(struct logfile *file)
{
    if (file->inserter)
        disconnect(file);
    inserter_destroy(file->inserter);
    file->inserter = NULL;
}

/* Closing would otherwise copy the WAL into the file. */
static void disconnect_untouched(struct logfile *file)
{
    sqlite3_db_config(file->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    disconnect(file);
}

static enum logfile_outcome move_aside(struct logfile *file)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    disconnect_untouched(file);
    uint64_t now = clock_unix_us();
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        char from[PATH_MAX + 64], to[PATH_MAX + 64];
        snprintf(from, sizeof from, "%s%s", file->path, suffixes[i]);
        snprintf(to, sizeof to, "%s.corrupt-%" PRIu64 "%s", file->path, now, suffixes[i]);
        if (rename(from, to) != 0 && errno != ENOENT) {
            error_format(&file->fault, ERR_IO, "%s is corrupt, and cannot be moved aside: %s", file->path,
                         strerror(errno));
            return LOGFILE_FAILED;
        }
        if (i == 0)
            error_format(&file->notice, ERR_IO, "the log was corrupt, and has been moved to %s", to);
    }
    file->fault = file->notice;
    return LOGFILE_RETRY;
}

/* Explains an SQLite code, and leaves no transaction open. */
static enum logfile_outcome recover(struct logfile *file, int code)
{
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return move_aside(file);
    int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(file->db) : 0;
    bool no_room = code == SQLITE_FULL || code == SQLITE_IOERR;
    error_format(&file->fault, ERR_IO, "%s: %s%s%s%s", file->path,
                 code == SQLITE_FULL ? "the disk is full; make room, or lower history-limit"
                                     : sqlite3_errmsg(file->db),
                 cause ? ": " : "", cause ? strerror(cause) : "", inherited_blame(no_room ? EFBIG : cause));
    /* Closing empties the WAL, which may have taken the room that was wanted. */
    bool may_pass = code == SQLITE_BUSY || code == SQLITE_PROTOCOL || (no_room && file->wal_bytes > 0);
    disconnect(file);
    return may_pass ? LOGFILE_RETRY : LOGFILE_FAILED;
}

/* SQLite gives its other files the mode of this one. Failures show when it opens. */
static void create_if_missing(struct logfile *file)
{
    log_place_make_folders(file->path);
    /* Never an existing file: closing it would drop the locks of this process's readers. */
    int fd = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    if (fd >= 0) {
        fchmod(fd, FILE_MODE);
        close(fd);
    }
}

static int note_wal_size(void *context, sqlite3 *db, const char *name, int pages)
{
    (void)db;
    (void)name;
    struct logfile *file = context;
    file->wal_bytes = (uint64_t)pages * file->page_bytes;
    return SQLITE_OK;
}

static int configure(struct logfile *file, int64_t version)
{
    sqlite3 *db = file->db;
    int64_t page_bytes = 0;
    /* A WAL's index is shared memory, which does not reach from one host to another. */
    const char *journal = log_place_is_shared(file->path)
                              ? "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL"
                              : "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL";
    int code = sqlite3_exec(db, "PRAGMA page_size = 16384; PRAGMA secure_delete = OFF", NULL, NULL, NULL);
    if (!code)
        code = sqlite3_exec(db, journal, NULL, NULL, NULL);
    if (!code)
        code = sql_run(db, NULL, "PRAGMA journal_size_limit = %d", 2 * WAL_CHECKPOINT_BYTES);
    if (!code)
        code = sql_run(db, &page_bytes, "PRAGMA page_size");
    file->page_bytes = (uint64_t)page_bytes;
    /* SQLite ignores claim_room's hints unless this is set. */
    sqlite3_file_control(db, "main", SQLITE_FCNTL_CHUNK_SIZE, &(int){(int)page_bytes});
    sqlite3_wal_hook(db, note_wal_size, file);
    if (code || version == SCHEMA_VERSION)
        return code;

    /* Read again under the lock, in case another daemon is starting too. */
    code = sql_run(db, NULL, "BEGIN IMMEDIATE");
    if (!code)
        code = schema_read_version(db, &version);
    if (!code)
        code = schema_migrate(db, version);
    return code ? code : sql_run(db, NULL, "COMMIT");
}

static enum logfile_outcome ensure_open(struct logfile *file)
{
    int moved = 0;
    if (file->db)
        sqlite3_file_control(file->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved) {
        /* The WAL keeps its name, so its rows must reach the old file before a new one takes it over. */
        sqlite3_wal_checkpoint_v2(file->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
        disconnect(file);
    }
    if (file->db)
        return LOGFILE_OK;

    create_if_missing(file);
    file->counted_version = -1;
    int64_t version = 0;
    int code = sqlite3_open_v2(file->path, &file->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    if (!code)
        code = sqlite3_busy_timeout(file->db, BUSY_TIMEOUT_MS);
    if (!code)
        code = schema_read_version(file->db, &version);
    if (code)
        return recover(file, code);

    if (version < 0 || version > SCHEMA_VERSION) {
        if (version < 0)
            error_format(&file->fault, ERR_IO,
                         "%s is not a job log, and is left untouched; set db to another", file->path);
        else
            error_format(&file->fault, ERR_IO,
                         "%s is version %" PRId64
                         ", from a newer gpujobd (this one writes version %d), and is "
                         "left untouched; upgrade, or set db to another file",
                         file->path, version, SCHEMA_VERSION);
        disconnect_untouched(file);
        return LOGFILE_FAILED;
    }
    code = configure(file, version);
    return code ? recover(file, code) : LOGFILE_OK;
}

/* Both hold even if someone has emptied the `ids` table. */
static int read_first_unused(sqlite3 *db, uint64_t *id)
{
    int64_t stored = 0;
    int code = sql_run(db, &stored,
                       "SELECT max((SELECT coalesce(max(CAST(first_unused AS INTEGER)), 1) FROM ids),"
                       "           (SELECT coalesce(max(id), 0) + 1 FROM jobs))");
    if (stored > 0 && (uint64_t)stored > *id)
        *id = (uint64_t)stored;
    return code;
}

static int record_reservation(sqlite3 *db, uint64_t end)
{
    int code = sql_run(db, NULL, "INSERT INTO ids SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM ids)");
    return code ? code
                : sql_run(db, NULL,
                          "UPDATE ids SET first_unused = %" PRIu64
                          " WHERE CAST(first_unused AS INTEGER) < %" PRIu64,
                          end, end);
}

enum logfile_outcome logfile_reserve_ids(struct logfile *file, uint64_t *first_id)
{
    enum logfile_outcome outcome = ensure_open(file);
    if (outcome != LOGFILE_OK)
        return outcome;
    /* The first read works even while another program holds the lock; the second is the one that counts. */
    int code = read_first_unused(file->db, first_id);
    if (!code)
        code = sql_run(file->db, NULL, "BEGIN IMMEDIATE");
    if (!code)
        code = read_first_unused(file->db, first_id);
    if (!code)
        code = record_reservation(file->db, *first_id + ID_RESERVATION);
    if (!code)
        code = sql_run(file->db, NULL, "COMMIT");
    if (code)
        return recover(file, code);
    file->reserved_ids = *first_id + ID_RESERVATION;
    return LOGFILE_OK;
}

void logfile_return_ids(struct logfile *file, uint64_t next_id)
{
    /* Only if no other daemon has reserved ids above these. */
    if (file->db)
        sql_run(file->db, NULL, "UPDATE ids SET first_unused = %" PRIu64 " WHERE first_unused = %" PRIu64,
                next_id, file->reserved_ids);
}

static uint64_t free_bytes(const struct logfile *file)
{
    struct statvfs disk;
    return statvfs(file->path, &disk) == 0 && disk.f_blocks > 0 ? (uint64_t)disk.f_bavail * disk.f_frsize
                                                                : UINT64_MAX;
}

/* Grows the file to hold the open transaction. A WAL whose checkpoint found no room could never be emptied.
 */
static int claim_room(struct logfile *file)
{
    int64_t pages = 0;
    sqlite3_int64 size = 0;
    sqlite3_file *raw = NULL;
    int code = sql_run(file->db, &pages, "PRAGMA page_count");
    if (!code)
        code = sqlite3_file_control(file->db, "main", SQLITE_FCNTL_FILE_POINTER, &raw);
    if (!code)
        code = raw->pMethods->xFileSize(raw, &size);
    sqlite3_int64 wanted = pages * (int64_t)file->page_bytes;
    if (code || wanted <= size)
        return code;
    if (free_bytes(file) < (uint64_t)(wanted - size) + SPARE_BYTES)
        return SQLITE_FULL;
    if (sqlite3_file_control(file->db, "main", SQLITE_FCNTL_SIZE_HINT, &wanted) == SQLITE_OK)
        return SQLITE_OK;
    raw->pMethods->xTruncate(raw, size);
    return SQLITE_FULL;
}

/* A reader keeps the WAL from starting over. Past the cap, rows wait for it rather than fill the disk. */
static enum logfile_outcome bound_wal(struct logfile *file)
{
    bool cramped = file->wal_bytes > free_bytes(file) / 4;
    if (file->wal_bytes < WAL_CHECKPOINT_BYTES && !cramped)
        return LOGFILE_OK;
    bool full = file->wal_bytes >= WAL_MAX_BYTES || cramped;
    int mode = cramped ? SQLITE_CHECKPOINT_TRUNCATE
               : full  ? SQLITE_CHECKPOINT_RESTART
                       : SQLITE_CHECKPOINT_PASSIVE;
    int code = sqlite3_wal_checkpoint_v2(file->db, NULL, mode, NULL, NULL);
    if (code == SQLITE_BUSY && full) {
        error_format(&file->fault, ERR_IO, "%s: another program's open transaction keeps the WAL full",
                     file->path);
        return LOGFILE_RETRY;
    }
    if (code && code != SQLITE_BUSY)
        return recover(file, code);
    if (full)
        file->wal_bytes = 0;
    return LOGFILE_OK;
}

/* Counting reads every page, so it is done only when another program has written, and once a second at most.
 * `*current` tells whether file->rows can be trusted. */
static int count_rows(struct logfile *file, bool *current)
{
    int64_t version = 0, rows = 0;
    int code = sql_run(file->db, &version, "PRAGMA data_version");
    *current = version == file->counted_version;
    if (code || *current || (file->counted_version >= 0 && clock_ns() - file->counted_ns < NS_PER_S))
        return code;
    code = sql_run(file->db, &rows, "SELECT count(*) FROM jobs");
    file->rows = (uint64_t)rows;
    file->counted_version = version;
    file->counted_ns = clock_ns();
    *current = true;
    return code;
}

static int trim(struct logfile *file, const struct logfile_write *write)
{
    if (file->rows <= write->limit)
        return SQLITE_OK;
    uint64_t excess = file->rows - write->limit, step = write->count + TRIM_STEP_ROWS;
    /* Two statements, since a DELETE with a subquery takes two passes. */
    int64_t last = INT64_MIN;
    int code = sql_run(file->db, &last, "SELECT id FROM jobs ORDER BY id LIMIT 1 OFFSET %" PRIu64,
                       (excess < step ? excess : step) - 1);
    if (!code)
        code = sql_run(file->db, NULL, "DELETE FROM jobs WHERE id <= %" PRId64, last);
    file->rows -= (uint64_t)sqlite3_changes(file->db);
    return code;
}

enum logfile_outcome logfile_write(struct logfile *file, struct logfile_write *write)
{
    enum logfile_outcome outcome = ensure_open(file);
    if (outcome == LOGFILE_OK)
        outcome = bound_wal(file);
    if (outcome != LOGFILE_OK)
        return outcome;

    uint64_t reserved = file->reserved_ids, inserted = 0;
    if (write->next_id + ID_RESERVATION / 2 > reserved)
        reserved = write->next_id + ID_RESERVATION;
    bool counted = false;

    int code = sql_run(file->db, NULL, "BEGIN IMMEDIATE");
    if (!code) /* every time, since the file may be a new one; it writes nothing if nothing changes */
        code = record_reservation(file->db, reserved);
    if (!code)
        code = count_rows(file, &counted);
    if (!code && counted) /* a limit that has been lowered makes room for these very rows */
        code = trim(file, write);
    if (!code)
        code = inserter_run(file->inserter, file->db, write->rows, write->count, &inserted);
    file->rows += inserted;
    if (!code && counted)
        code = trim(file, write);
    if (!code)
        code = claim_room(file);
    if (!code)
        code = sql_run(file->db, NULL, "COMMIT");
    if (code)
        return recover(file, code);

    file->reserved_ids = reserved;
    if (inserted < write->count)
        error_format(&file->notice, ERR_IO,
                     "%s already had rows with some new jobs' ids, so theirs were dropped", file->path);
    write->inserted = inserted;
    write->over_limit = file->rows > write->limit;
    return LOGFILE_OK;
}

void logfile_verify(struct logfile *file)
{
    int64_t sound = 1;
    if (ensure_open(file) != LOGFILE_OK)
        return;
    /* The cache may hold good copies of pages that have since been spoiled. */
    sqlite3_db_release_memory(file->db);
    int code = sql_run(file->db, &sound, "SELECT quick_check = 'ok' FROM pragma_quick_check(1)");
    if (code || !sound)
        recover(file, code ? code : SQLITE_CORRUPT);
}
