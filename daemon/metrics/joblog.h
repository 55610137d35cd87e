/* The job log: a row per job in SQLite, written by a thread of its own. Unless they say otherwise, its
 * functions return at once, and are for the loop thread. */
#pragma once

#include "daemon/metrics/record.h"

struct joblog;
struct msgpack_packer;

/* NULL only if out of memory or threads: a log that cannot be written says so in its status, and jobs go
 * on. `backend` is "cuda" or "cpu", and outlives the log. It waits for the disk. */
struct joblog *joblog_open(const char *path, uint64_t history_limit, const char *backend);
/* Writes what is waiting, and closes the file; nothing may be appended afterwards. Queries may still run. */
void joblog_finish(struct joblog *log);
/* Finishes the log if need be, and frees it. No query may be running. */
void joblog_close(struct joblog *log);

void joblog_set_limit(struct joblog *log, uint64_t history_limit);

/* Rises with each call, and is never reused while the log lasts, even after a crash. */
uint64_t joblog_next_id(struct joblog *log);

/* Copies the record, or counts it as dropped. Jobs finish out of order, so ids arrive out of order. */
void joblog_append(struct joblog *log, const struct job_record *record);

/* The value of status.log. */
void joblog_pack_status(struct joblog *log, struct msgpack_packer *packer);

/* For readers, on any thread but the loop's. Waits until the rows appended so far are written, or cannot be,
 * and returns the file's path. */
const char *joblog_flush(struct joblog *log);
/* A reader found the file corrupt. Any thread. */
void joblog_suspect(struct joblog *log);
