/* Deciding what a decoded input's job is, and where its result goes. Each depends on the other: a picture
 * keeps its dtype only if it will be written as a picture. */
#pragma once

#include "client/gpuctl/batch/destination.h"
#include "client/gpuctl/steps/picture.h"

struct planning {
    /* Set by the caller, who zeroes the rest. */
    const struct submission *submission;
    const struct item *item;
    const struct origin *origin; /* NULL for a buffer */
    struct gpujob *gpu;

    struct plan plan;
    struct destination destination;
    struct picture_notes notes;
};

/* `with` holds the submission's further inputs. */
int planning_run(struct planning *planning, const struct source *source, const struct source *with,
                 struct error *err);
