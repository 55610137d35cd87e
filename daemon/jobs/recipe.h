/* A job's steps: as the client wrote them, for the log, and planned for its inputs. Planning is a third of
 * the loop's work on a small job, and clients repeat themselves, so jobs that ask the same share a recipe.
 * All of this is for the loop alone. */
#pragma once

#include "kernels/op.h"
#include "protocol/limits.h"

#include <msgpack.h>

struct recipe {
    unsigned references;
    unsigned slot;  /* its place in the book */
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

enum { BOOK_SLOTS = 64 };

/* Recipes that have worked lately. These hold their kernels, and so no longer change. */
struct recipe_book {
    struct recipe *slots[BOOK_SLOTS];
};

/* A reference to the book's recipe for these steps and inputs, or to a new, unplanned one. `steps` is a list
 * of at most MAX_STEPS. NULL if memory has run out. */
struct recipe *recipe_get(struct recipe_book *book, const msgpack_object *steps,
                          const struct array_type *input_types, size_t input_count);
void recipe_put(struct recipe *recipe);

/* Call once after recipe_get, with the same `steps`. One from the book is planned already. */
int recipe_plan(struct recipe *recipe, const msgpack_object *steps, const struct target *target,
                struct error *err);

/* Offers the recipe of a job that has succeeded. The book keeps only short ones. */
void recipe_book_add(struct recipe_book *book, struct recipe *recipe);
void recipe_book_clear(struct recipe_book *book);
