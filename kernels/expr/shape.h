/* The rules for an expression's shape and for F, which both follow from the arrays that it names. */
#pragma once

#include "kernels/expr/parse.h"

/* `given` is a shape that the arrays must broadcast to, or NULL. Leaves the dtype of `shape` as u8. */
int shape_of_tree(const struct tree *tree, const struct scope *scope, const struct array_type *given,
                  struct array_type *shape, struct error *err);

enum dtype real_dtype_of_tree(const struct tree *tree, const struct scope *scope);
