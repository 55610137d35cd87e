/* The inputs of a submission, with folders opened up: one item for each job. */
#pragma once

#include "client/gpuctl/batch/submission.h"

#include <sys/types.h>

struct item {
    char *input;
    const char *title; /* for messages */
    bool is_stream;    /* stdin or a pipe: it can be read once, and gives a result no name */
    bool done;
    int status;
    char *line;   /* to print, once the items before it are done */
    char *output; /* the path that task_find_output found; NULL if none */
};

struct file_id {
    dev_t device;
    ino_t inode;
};

struct items {
    struct item *all;
    size_t count, capacity;
    struct file_id *files; /* of every input, --with's too; sorted */
    size_t file_count;
    int status; /* EXIT_FAILED if a folder was unreadable or empty, which has been said */
};

/* Returns 0, or an exit status after saying why. Call items_release either way. */
int items_collect(struct items *items, const struct submission *submission);
void items_release(struct items *items);

/* The one item that stands for all under --stack. Its result is named after the folder, if that is the only
 * input, or else after the first file. Call item_release. */
struct item items_stacked(const struct items *items, const struct submission *submission);
void item_release(struct item *item);

/* Whether `path` leads to one of the inputs. */
bool items_include_file(const struct items *items, const char *path);

/* What to say after such a path, if gpuctl chose it for a result. */
#define REPLACES_INPUT "a result would replace this input; name another folder with -o, or leave it out"
