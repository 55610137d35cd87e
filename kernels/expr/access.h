/* The nodes that read an array or a list, or give a position or a size, within an expression of `shape`. */
#pragma once

#include "kernels/expr/lower.h"
#include "kernels/expr/parse.h"

/* `in` has the values of the node's inputs. Each fails with bad_op. */

int access_array(struct builder *builder, const struct array_type *shape, const struct node *node,
                 const struct array_type *array, const struct value *in, struct value *result,
                 struct error *err);
int access_list(struct builder *builder, const struct array_type *shape, const struct node *node,
                const struct value *in, struct value *result, struct error *err);
int access_axis(struct builder *builder, const struct array_type *shape, const struct node *node,
                struct value *result, struct error *err);
