/* A job's description, and its form on the wire. */
#pragma once

#include "client/lib/params.h"
#include "protocol/limits.h"

enum place_kind { PLACE_REPLY, PLACE_MEMORY, PLACE_REGION, PLACE_BUFFER };

/* Where an input comes from, or the result goes. */
struct place {
    enum place_kind kind;
    struct array_type type; /* of an input in memory or a region */
    void *data;
    size_t size;
    uint64_t id, offset;
    bool named;
    char name[MAX_NAME_BYTES + 1];
};

struct places {
    int inputs;
    struct place input[MAX_INPUTS];
    struct place output;
};

struct gpujob_job {
    struct places places;
    int steps;
    struct gpujob_params *step[MAX_STEPS];
    struct gpujob_params options;
    struct error array_mistake, step_mistake; /* the first of each */
};

/* Fails with what went wrong while it was built; `job` is NULL if that was its allocation. */
int gj_job_check(const struct gpujob_job *job, struct error *err);

/* Each writes a method and its params. `places` stands in for the job's own; memory in it goes inline. */
void gj_job_pack(struct bytes *out, const struct gpujob_job *job, const struct places *places);
void gj_job_pack_plan(struct bytes *out, const struct gpujob_job *job);
