/* A job's steps: as the client wrote them, for the log, and planned for its inputs. Planning is a third of
 * the loop's work on a small job, and clients repeat themselves, so jobs that ask the same share a plan.
 * All of this is for the loop alone. */
#pragma once

#include "kernels/op.h"
#include "protocol/limits.h"

#include <msgpack.h>

struct plan {
    unsigned references;
    unsigned slot;  /* its place in the cache */
    uint64_t bytes; /* of host memory, about */

    size_t input_count;
    struct array_type input_types[MAX_INPUTS];
    const char *op_names[MAX_STEPS]; /* of the steps that name a real one */
    size_t op_count;

    struct step *steps;
    size_t step_count; /* planned so far */

    size_t packed_bytes;
    char packed[]; /* the steps as MessagePack, right or wrong; empty if too long to be right */
};

enum { PLAN_CACHE_SLOTS = 64 };

/* Plans that have worked lately. These hold their kernels, and so no longer change. */
struct plan_cache {
    struct plan *slots[PLAN_CACHE_SLOTS];
};

/* A reference to the cache's plan for these steps and inputs, or to a new, unplanned one. `steps` is a list
 * of at most MAX_STEPS. NULL if memory has run out. */
struct plan *plan_get(struct plan_cache *cache, const msgpack_object *steps,
                      const struct array_type *input_types, size_t input_count);
void plan_put(struct plan *plan);

/* Call once after plan_get, with the same `steps`. One from the cache is planned already. */
int plan_make(struct plan *plan, const msgpack_object *steps, const struct target *target, struct error *err);

/* Offers the plan of a job that has succeeded. The cache keeps only short ones. */
void plan_cache_add(struct plan_cache *cache, struct plan *plan);
void plan_cache_clear(struct plan_cache *cache);
