#include "kernels/runtime/lines.h"

struct lines lines_along(const struct array_type *type, int axis)
{
    struct lines lines = {.outer = 1, .length = type->shape[axis], .inner = 1, .axis = axis};
    for (int i = 0; i < axis; i++)
        lines.outer *= type->shape[i];
    for (int i = axis + 1; i < type->rank; i++)
        lines.inner *= type->shape[i];
    return lines;
}

int lines_plan(struct lines *lines, const struct array_type *type, const struct param_value *axis,
               struct error *err)
{
    *lines = (struct lines){.outer = 1, .length = array_count(type), .inner = 1, .axis = -1};
    if (!axis->given)
        return 0;

    int given = (int)axis->integer;
    char shape[SHAPE_TEXT_SIZE];
    if (type->rank == 0)
        return error_set(err, ERR_BAD_OP, "axis is %d, but a rank-0 array has none; leave it out", given);
    if (given < -type->rank || given >= type->rank)
        return error_set(err, ERR_BAD_OP, "axis is %d; the shape %s takes %d to %d", given,
                         shape_format(shape, type), -type->rank, type->rank - 1);

    *lines = lines_along(type, given < 0 ? given + type->rank : given);
    return 0;
}
