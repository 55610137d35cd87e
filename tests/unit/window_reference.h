/* Windows one at a time, by the definition, and random cases of them. The tests of window and convolve share
 * it. */
#pragma once

#include "kernels/runtime/border.h"
#include "tests/unit/harness.h"

/* A window has a length of 1 along the axes that are not listed. */
struct window_case {
    struct array x;
    int axis_count, axes[ARRAY_MAX_RANK];
    int lengths[ARRAY_MAX_RANK], befores[ARRAY_MAX_RANK]; /* parallel to `axes` */
    enum border border;
};

/* Some of the axes of a random array, in any order, with windows of at most `max_volume`. No befores are set.
 */
struct window_case window_case_random(int max_volume);
/* Puts a few NaNs and infinities in an array of floats. */
void sprinkle_specials(struct array *array);
int window_volume(const struct window_case *test);

/* The elements that are checked: all of a small array, and else a sample that favours the ends of each axis.
 */
uint64_t sample_count(const struct window_case *test);
uint64_t sample_index(const struct window_case *test, uint64_t nth);

/* The window's values, in C order of its listed axes, and their number. */
int window_values(const struct window_case *test, uint64_t index, long double *values);

/* Fails the test unless the element is `wanted` as its dtype stores that, give or take `tolerance`. */
void assert_element(const struct array *result, uint64_t index, long double wanted, long double tolerance,
                    const struct window_case *test, const char *text);

/* Appends " name=1,2,3". */
void append_list(char *text, const char *name, const int *numbers, int count);
