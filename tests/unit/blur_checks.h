/* Runs blurs, and compares them with the reference. */
#pragma once

#include "tests/unit/blur_reference.h"

enum { TEXT_SIZE = 1024 };

/* A blur as the reference takes it, and as a step. */
struct blur {
    struct blur_options along[ARRAY_MAX_RANK];
    int alpha_channels; /* 0 unless colours are weighted */
    char text[TEXT_SIZE];
};

/* The same along an image's axes, which the step does not name. */
struct blur blur_of_image(const struct array *x, struct blur_options options);
/* options[axis] is for each axis; one with no radius is left out of `axis`, or sometimes given a 0. */
struct blur blur_along(const struct array *x, const struct blur_options *options, bool weighted);

struct array run_blur(const struct array *x, struct blur blur);
/* Checks every sample where that is cheap. Otherwise it takes pieces of an image's rows: the first, the last,
 * and some by chance. */
void check_blur(const struct array *x, struct blur blur);
