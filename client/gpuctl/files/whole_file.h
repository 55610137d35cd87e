/* Files that appear whole or not at all, even if the program is killed. Safe on any thread. */
#pragma once

#include "protocol/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct whole_file {
    int fd; /* open for reading and writing; -1 once finished */
    char path[PATH_MAX];
    char temporary[PATH_MAX]; /* its name meanwhile; "" while it has none */
    struct whole_file *next;  /* among those that have one */
};

/* Makes the signals that end the program remove unfinished files and the progress bar first. */
void whole_file_catch_signals(void);

/* Starts a file that will be `path`. One that it replaces passes on its mode, and must be writable. */
int whole_file_open(struct whole_file *file, const char *path, struct error *err);

/* Sets the file's size, and finds a full disk before any work is done. */
int whole_file_reserve(struct whole_file *file, uint64_t size, struct error *err);

/* Gives the file its name. With `durable` it reaches the disk first, so that a power cut cannot lose both it
 * and the file that it replaces. */
int whole_file_commit(struct whole_file *file, bool durable, struct error *err);

/* Drops the file unless it was committed. Call it whatever whole_file_open returned. */
void whole_file_close(struct whole_file *file);
