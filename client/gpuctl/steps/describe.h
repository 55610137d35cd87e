/* Turning a step as typed into its parameters on the wire. */
#pragma once

#include "client/gpuctl/steps/chain.h"

/* What gpuctl adds to a step for one input. Zeroed, nothing. */
struct step_changes {
    const char *dtype; /* to store the result in */
    double scale;      /* to multiply the expression by */
    const char *alpha; /* for the parameter of that name */
    /* An expression's alpha comes from this array, at `alpha_index` of `alpha_axis`. */
    const char *alpha_from;
    int alpha_axis, alpha_index;
};

/* Adds all but the op's name. */
void describe_step(struct gpujob_params *params, const struct chain_step *step,
                   const struct step_changes *changes);
