/* Inputs and checks that the tests of map, reduce and find share. */
#pragma once

#include "tests/unit/harness.h"

/* Like array_random, with many small values, limits of the dtype and, for floats, NaNs and infinities. */
struct array array_awkward(enum dtype dtype, int rank, const uint64_t *shape);

/* Runs a step on several inputs, and fails the test on any error. */
struct array run_on(const struct array *inputs, size_t count, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Equal in dtype, shape and values, with NaN equal to NaN and -0 unequal to 0. */
void assert_arrays_equal(const struct array *actual, const struct array *expected, const char *what);

/* Calls `check` with lengths on both sides of every size of pack, warp, tile and task, up to `limit`. */
void for_each_length(uint64_t limit, void (*check)(uint64_t length));
/* Calls `check` with shapes and axes that reach every way of cutting up lines. */
void for_each_axis_case(void (*check)(int rank, const uint64_t *shape, int axis));

/* Starts the harness, with a kernel cache of the program's own unless $CACHE_DIRECTORY names one. */
void array_cases_start(int argc, char **argv);

/* On CUDA, a step's kernel takes far longer to compile than to run. Tests that need many name them first, and
 * precompile_all compiles those on every core. */
void precompile(const struct array *inputs, size_t count, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void precompile_all(void);
