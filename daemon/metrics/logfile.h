/* The job log's file as its writer sees it: opening, transactions, trimming and recovery. Every function
 * may block, and one thread at a time may use it. */
#pragma once

#include "daemon/metrics/inserter.h"

#include <limits.h>

enum logfile_outcome {
    LOGFILE_OK,
    LOGFILE_RETRY,  /* locked, just moved aside, or just given room: the same rows may work later */
    LOGFILE_FAILED, /* the rows have nowhere to go */
};

struct logfile {
    char path[PATH_MAX + 2];
    struct inserter *inserter;
    sqlite3 *db;           /* NULL until it opens, and after a fault */
    uint64_t reserved_ids; /* as the file records it: no id from here up has been given out */
    uint64_t rows;
    int64_t counted_version; /* the data_version at which `rows` was counted; -1 if it has not been */
    uint64_t counted_ns;
    uint64_t wal_bytes;
    uint64_t page_bytes;
    struct error fault;  /* why the last call did not succeed */
    struct error notice; /* where a corrupt file went, or that ids clashed; it stays set */
};

/* One transaction. */
struct logfile_write {
    const struct row *const *rows;
    size_t count;
    uint64_t limit;   /* rows to keep */
    uint64_t next_id; /* the reservation is kept well ahead of this */
    /* Results. */
    uint64_t inserted;
    bool over_limit; /* another write would trim more */
};

/* Touches no file. False if out of memory. */
bool logfile_init(struct logfile *file, const char *path, const char *backend);
/* It may be called again, and `path` stays valid. */
void logfile_close(struct logfile *file);

/* Opens the file and reserves ids from `*first_id` up, which it raises past any that were ever given out. It
 * raises them as far as it can tell even when it fails. */
enum logfile_outcome logfile_reserve_ids(struct logfile *file, uint64_t *first_id);
/* Gives back the ids from `next_id` up, so that the next start leaves no gap. */
void logfile_return_ids(struct logfile *file, uint64_t next_id);

/* Inserts the rows and trims a step, opening the file first if need be. */
enum logfile_outcome logfile_write(struct logfile *file, struct logfile_write *write);

/* Reads the whole file, and moves it aside if it is corrupt. */
void logfile_verify(struct logfile *file);
