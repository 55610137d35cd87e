/* What a command is. Each has a descriptor beside its code and a line in commands.def; lookup, parsing, help
 * and completion all work from those. */
#pragma once

#include "client/gpuctl/base/report.h"

#include <stdbool.h>
#include <stdint.h>

struct flag {
    const char *name;  /* without the dashes */
    char letter;       /* 0 if it has no short form */
    const char *value; /* a placeholder such as "FILE"; NULL if it takes no value */
    const char *summary;
};

enum { COMMAND_MAX_FLAGS = 32, ANY_NUMBER = INT32_MAX };

/* A parsed command line. --help and --socket, which every command takes, have been dealt with. */
struct invocation {
    const struct command *command;
    const char *socket; /* NULL if not given */
    /* Parallels command->flags: NULL if absent, "" for a flag that takes no value. The last given wins. */
    const char *values[COMMAND_MAX_FLAGS];
    char **operands;
    int operand_count;
};

struct command {
    const char *name;
    const char *usage;                    /* what follows the name and precedes the flags; NULL for nothing */
    const char *summary;                  /* one line, for the list of commands */
    const char *description;              /* optional; lines of up to 80 columns, each ending in \n */
    const char *examples;                 /* whole command lines, each ending in \n */
    struct flag flags[COMMAND_MAX_FLAGS]; /* up to the first without a name */
    int min_operands, max_operands;
    bool parses_itself; /* every argument is handed over as an operand */
    /* Returns the exit status. main then flushes stdout, and reports a failed write. */
    int (*run)(const struct invocation *call);
};

/* The index of the command's flag with this name, or -1. */
int flag_index(const struct command *command, const char *name);

/* As call->values, by the flag's name; NULL too if the command has no such flag. */
const char *flag_value(const struct invocation *call, const char *name);

/* Reads the value of flag `index` as a whole number from `min` to `max`, leaving `*out` alone if the flag is
 * absent. Returns 0, or EXIT_USAGE after saying why. */
int flag_number(const struct invocation *call, int index, uint64_t min, uint64_t max, uint64_t *out);

/* As flag_number, by the flag's name; the command need not have it. */
int flag_number_named(const struct invocation *call, const char *name, uint64_t min, uint64_t max,
                      uint64_t *out);

/* Reads operand `index` as a job's id. Returns 0, or EXIT_USAGE after saying why. */
int operand_job(const struct invocation *call, int index, uint64_t *job);
