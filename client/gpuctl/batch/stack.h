/* For --stack: all the inputs as one array, [N,...]. */
#pragma once

#include "client/gpuctl/batch/array_memory.h"
#include "client/gpuctl/batch/items.h"

/* Set `items` and `memory`, and zero the rest. */
struct input_stack {
    const struct items *items;
    struct array_memory *memory; /* where the array is assembled */
    struct source source;        /* the first input, and in the end the whole */
    struct array_type layer;     /* the first input's type */
    struct stacked_input *inputs;
    atomic_bool places_differ; /* in resolution, calibration or georeferencing */
};

/* Copies a decoded input into its place. The first comes first, as stack->source; the rest may come on any
 * threads. */
int stack_add(struct input_stack *stack, const struct item *item, const struct source *source,
              struct gpujob *gpu, struct error *err);

/* Makes stack->source the whole array, once every input is in. */
void stack_finish(struct input_stack *stack);

void stack_release(struct input_stack *stack);
