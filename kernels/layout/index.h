/* What NumPy takes between brackets: integers, ranges, `...` and None. */
#pragma once

#include "kernels/expr/expr.h"

enum { INDEX_MAX_LENGTH = 1024 };

/* Narrows a view of a whole array to what `text` picks. Fails with bad_op. */
int index_apply(struct view *view, struct text text, struct error *err);
