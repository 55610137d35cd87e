#include "kernels/runtime/axes.h"

#include "kernels/runtime/image.h"

const char *const border_names[] = {"inside", "replicate", "reflect", "reflect101", "wrap", "zero", NULL};

int axes_plan(struct axes *axes, const struct array_type *type, const struct param_value *axis,
              struct error *err)
{
    if (!axis->given) {
        int first = type->rank == 4;
        *axes = (struct axes){type->rank == 1 ? 1 : 2, {first, first + 1}};
        return image_check_shape(type, true, err);
    }
    for (axes->count = 0; axes->count < (int)axis->count; axes->count++) {
        struct lines lines;
        const struct param_value one = {.given = true, .integer = axis->items[axes->count].integer};
        if (lines_plan(&lines, type, &one, err))
            return err->code;
        for (int earlier = 0; earlier < axes->count; earlier++)
            if (axes->at[earlier] == lines.axis)
                return error_set(err, ERR_BAD_OP, "axis has axis %d twice", lines.axis);
        axes->at[axes->count] = lines.axis;
    }
    return 0;
}

int axes_check(const struct axes *axes, const char *name, const struct param_value *value, struct error *err)
{
    if (value->count <= 1 || value->count == (size_t)axes->count)
        return 0;
    return error_set(err, ERR_BAD_OP, "%s has %zu values for %d %s; give one, or one for each axis", name,
                     value->count, axes->count, axes->count == 1 ? "axis" : "axes");
}
