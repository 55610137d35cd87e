/* What reduce and find should give, a line and an element at a time. */
#pragma once

#include "tests/unit/harness.h"

enum { NO_AXIS = 100 };

/* Fails the test unless `result` is `fn` of `values`: exactly, or for a float sum or mean within what adding
 * in f64 may lose. `fn` may also be "find". */
void assert_reduces_to(const struct array *values, const char *fn, int axis, bool skip_nan,
                       const struct array *result, const char *what);
