#include "client/gpuctl/steps/geometry.h"

#include "protocol/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Whether an expression may read an array by several indices. A look-up table has one, and a list no name. */
static bool indexes_pixels(const char *text)
{
    bool follows_name = false;
    for (; *text; text++) {
        if (*text == '[' && follows_name)
            return strchr(text, ',');
        if (!isspace((unsigned char)*text))
            follows_name = isalnum((unsigned char)*text) || *text == '_';
    }
    return false;
}

/* Whether a slice's index touches only the channels of an array of this rank, or the pages of a batch. */
static bool spares_rows_and_columns(const char *text, int rank)
{
    char index[64] = "";
    for (; *text; text++)
        if (!isspace((unsigned char)*text))
            append(index, sizeof index, "%c", *text);
    char *last = strrchr(index, ',');
    if (!last)
        return rank == 4;
    *last = '\0';
    return rank >= 3 && (strcmp(index, "...") == 0 || strcmp(index, rank == 3 ? ":,:" : ":,:,:") == 0);
}

/* Any op that is not listed counts, so that a new one loses metadata with a note rather than falsifies it. */
static bool lays_out(const struct chain_step *step)
{
    static const char *const in_place[] = {"greyscale", "blur", "reduce", "find", "scan", "ansv", NULL};
    if (step_is(step, "map"))
        return step_value(step, "shape") || indexes_pixels(step_value(step, "expr"));
    return text_find(text_of(value_text(step->op, "name")), in_place) < 0;
}

bool geometry_is_laid_out(const struct plan *plan)
{
    for (int i = 0; i < plan->step_count; i++)
        if (lays_out(&plan->chain->steps[i]))
            return true;
    return false;
}

/* Whether a step took away a batch's rows or columns, which leaves its pages in their place. */
static bool folds_batch_sideways(const struct chain_step *step, int rank, int result_rank)
{
    const char *axis = step_value(step, "axis");
    long number = axis ? (strtol(axis, NULL, 10) + 4) % 4 : 0;
    return rank == 4 && result_rank < 4 && (number == 1 || number == 2);
}

bool geometry_pixels_move(const struct plan *plan)
{
    for (int i = 0; i < plan->step_count; i++) {
        const struct chain_step *step = &plan->chain->steps[i];
        int x = chain_x_of(plan->chain, i);
        int rank = x == OTHER_INPUT ? 0 : plan_type_of(plan, x)->rank;
        bool is_harmless = step_is(step, "slice") && spares_rows_and_columns(step_value(step, "index"), rank);
        if (lays_out(step) ? !is_harmless : folds_batch_sideways(step, rank, plan->steps[i].type.rank))
            return true;
    }
    return false;
}
