/* Stretches of an array of any dtype as f64, for CPU loops that then need no version for each. */
#pragma once

#include "protocol/array.h"

void reals_load(double *restrict values, const void *array, enum dtype dtype, int64_t first, int64_t count);
/* Rounds and clamps as a map does. */
void reals_store(void *array, enum dtype dtype, int64_t first, const double *restrict values, int64_t count);
