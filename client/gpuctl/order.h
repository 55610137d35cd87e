/* What submit, upload or download was asked to do: one job for each input. */
#pragma once

#include "client/gpuctl/chain.h"

/* Flags that those commands share. */
/* clang-format off */
#define WRITE_FLAGS                                                                                          \
    {"output", 'o', "OUTPUT", "a file, DIR/, @NAME, or - for stdout"},                                       \
    {"to", 0, "EXT", "the format to write, where no file name gives one"},                                   \
    {"quality", 0, "N", "the quality of JPEG and WebP, from 1 to 100"}
#define READ_FLAGS                                                                                           \
    {"column", 0, "NAME|N", "the column of a text file, from 1; a,b,c gives a 2-D array"},                   \
    {"size", 0, "WxH", "the width and height of a raw file"},                                                \
    {"format", 0, "FORMAT", "a raw file's pixels: gray8, gray16le, gray16be, grayf32le, rgb24, bgr24, rgba, "\
                            "bgra, rgb48le, or a dtype for a flat array"},                                   \
    {"offset", 0, "BYTES", "how much to skip at the start of a raw file"},                                   \
    {"stride", 0, "BYTES", "how far from one row of a raw file to the next"},                                \
    {"max-pixels", 0, "N", "the largest compressed image to decode (default: 268435456)"}
#define JOB_FLAGS                                                                                            \
    {"priority", 0, "LEVEL", "the rank among your own jobs: low, normal or high"},                           \
    {"deadline-ms", 0, "N", "fail a job that has not started by then"},                                      \
    {"label", 0, "TEXT", "a note for the job log"},                                                          \
    {"time", 0, NULL, "show where the time went, on stderr"}
/* clang-format on */

/* What --priority takes; ends with NULL. */
extern const char *const priority_names[];

enum output_kind {
    OUTPUT_UNNAMED, /* printed, or written beside the input */
    OUTPUT_STDOUT,
    OUTPUT_DEVICE, /* or a named pipe: written to as it is */
    OUTPUT_FILE,
    OUTPUT_FOLDER,
    OUTPUT_BUFFER,
};

struct order {
    /* Set by the command. */
    const struct invocation *call;
    const struct chain *chain; /* no steps for upload and download */
    char **inputs;
    int input_count;
    const char *with[MAX_INPUTS - 1];
    int with_count;
    const char *output; /* NULL if not given */

    /* Set by order_run, from the flags. */
    enum output_kind output_kind;
    bool has_format;
    enum file_format format;
    int quality;
    struct read_options read;
    int threads;
    uint64_t deadline_ms; /* 0 for none */
};

/* Checks the flags, runs the jobs, and returns the exit status. It borrows `gpu`. */
int order_run(struct order *order, struct gpujob *gpu);

/* Prints the command that would run `input` alone, with `flags` added, quoted for a shell. */
void order_suggest(const struct order *order, const char *input, const char *flags);
