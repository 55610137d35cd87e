/* Where the job log lies. These wait for the disk. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Makes the folders that lead to `path`. Failures show when the file is opened. */
void log_place_make_folders(const char *path);

/* Whether `path`, which exists, is on a file system that several hosts share. */
bool log_place_is_shared(const char *path);

/* Changes the last part of `path` to the name of a log that is this daemon's alone: jobs.db, or jobs-HOST.db
 * in a shared folder, with a number after the stem while other daemons run. The claim ends with the process,
 * or when it executes itself again. */
void log_place_claim(char path[PATH_MAX]);
