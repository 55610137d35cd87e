/* The daemon's ops, as its `ops` method describes them. */
#pragma once

#include "client/gpuctl/connection.h"

enum { OP_MAX_FLAGS = COMMAND_MAX_FLAGS - 1 };

/* An op's parameters as flags, in the daemon's order. */
struct op_flags {
    struct flag flags[OP_MAX_FLAGS + 1]; /* up to the first without a name */
    char names[OP_MAX_FLAGS][48];
};

/* The entry of the list `ops` with this name or alias, or NULL. */
const struct gpujob_value *op_find(const struct gpujob_value *ops, const char *name);

/* Says that there is no such op, and returns EXIT_USAGE. */
int op_refuse_unknown(const struct gpujob_value *ops, const char *name);

/* NULL past the last. */
const struct gpujob_value *op_param(const struct gpujob_value *op, int index);

bool param_takes_list(const struct gpujob_value *param);

void op_list_flags(const struct gpujob_value *op, struct op_flags *out);

/* Prints the op's help page. */
void op_help(const struct gpujob_value *op);
