/* One input, opened and decoded. */
#pragma once

#include "client/gpuctl/formats/formats.h"

struct source {
    const char *buffer; /* the name of a buffer; the rest is then unused */
    int fd;             /* of a large regular file, which `bytes` maps; else -1 */
    struct file_bytes bytes;
    struct decoded decoded;
};

/* Reads a file, "-" or "@NAME". Call source_close whatever it returns. */
int source_open(struct source *source, const char *input, const struct read_options *options,
                const struct sample_allocator *allocator, struct error *err);
void source_close(struct source *source);

/* Whether the file that holds the samples is now shorter than when it was read. */
bool source_has_shrunk(const struct source *source);
