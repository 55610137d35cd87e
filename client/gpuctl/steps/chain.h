/* The steps named on a command line, and how they become a job's. */
#pragma once

#include "client/gpuctl/formats/formats.h"
#include "client/gpuctl/steps/ops.h"
#include "client/gpuctl/usage/arguments.h"
#include "protocol/limits.h"

struct chain_step {
    const char *name; /* as typed */
    const struct gpujob_value *op;
    struct op_flags params;
    const char *values[OP_MAX_FLAGS]; /* as typed; NULL if absent */
    bool dtype_is_open;               /* it stores an expression, and no --dtype says how */
    bool gives_truth;                 /* that expression is a truth value */
};

struct chain {
    const struct gpujob_value *ops; /* all that the daemon has */
    int count;
    struct chain_step steps[MAX_STEPS];
    bool has_open_dtype;
};

/* These return 0, or an exit status after saying why. */

int chain_add(struct chain *chain, const char *op_name);

/* Stores a flag as a parameter of the last step, or else in `call` as arguments_store_flag does. */
int chain_store_flag(struct chain *chain, struct arguments *arguments, const struct argument *argument,
                     struct invocation *call, bool *help);

/* Refuses what is wrong whatever the input, before any is read, and learns which steps have an open dtype. */
int chain_check(struct chain *chain, struct gpujob *gpu, int input_count);

/* Adds the steps to a job. With `image`, those with an open dtype store their result as that image does. */
void chain_describe(const struct chain *chain, const struct origin *image, struct gpujob_job *job);
