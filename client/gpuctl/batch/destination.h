/* Where a result goes, and in which format. */
#pragma once

#include "client/gpuctl/batch/items.h"

#include <limits.h>

struct destination {
    enum { TO_FILE, TO_STREAM, TO_BUFFER } kind;
    enum file_format format;
    bool fell_back;      /* to .npy, as the input's format cannot hold the result */
    char path[PATH_MAX]; /* of a file or a device; "" for stdout */
};

/* `origin` is NULL for a buffer. */
int destination_choose(struct destination *destination, const struct submission *submission,
                       const struct item *item, const struct origin *origin, const struct array_type *result,
                       struct error *err);

/* The path that gpuctl would choose for the item's result, up to its extension. False if it chooses none. */
bool destination_stem(char out[PATH_MAX], const struct submission *submission, const struct item *item);
