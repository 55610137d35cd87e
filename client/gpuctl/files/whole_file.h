/* Files that appear whole or not at all, even if the program is killed. Safe on any thread.
 *
 * A writable file that cannot be replaced by one like it (its folder is read-only, say, or it is another
 * user's) is overwritten instead, once the new content is complete and has room. */
#pragma once

#include "protocol/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct whole_file {
    int fd; /* open for reading and writing; -1 once finished */
    char path[PATH_MAX];
    char temporary[PATH_MAX]; /* its name meanwhile; "" while it has none */
    bool overwrites;          /* the content will be copied into the old file */
    const char *note;         /* what replacing the old file does to its links; or NULL */
    struct whole_file *next;  /* among those that have one */
};

/* Makes the signals that end the program remove unfinished files and the progress bar first. */
void whole_file_catch_signals(void);

/* A name that the user gave is followed. One that gpuctl chose is not, lest a planted link steer the write.
 */
enum symlinks { SYMLINKS_FOLLOWED, SYMLINKS_REPLACED };

/* Starts a file that will be `path`. One that it replaces passes on who may use it, and must be writable. */
int whole_file_open(struct whole_file *file, const char *path, enum symlinks symlinks, struct error *err);

/* Sets the file's size, and finds a full disk before any work is done. */
int whole_file_reserve(struct whole_file *file, uint64_t size, struct error *err);

/* Gives the file its name. With `durable` it reaches the disk first, so that a power cut cannot lose both it
 * and the file that it replaces. */
int whole_file_commit(struct whole_file *file, bool durable, struct error *err);

/* Drops the file unless it was committed. Call it whatever whole_file_open returned. */
void whole_file_close(struct whole_file *file);
