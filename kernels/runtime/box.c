#include "kernels/runtime/box.h"

#define DTYPE_NAME(id, name, type) #name,
const char *const result_dtype_names[] = {FOR_EACH_DTYPE(DTYPE_NAME) "same", NULL};

void box_plan(struct box *box, const struct array_type *type, const struct axes *axes, const int *lengths,
              const int *befores, enum border border)
{
    *box = (struct box){.border = border, .elements = (int64_t)array_count(type)};
    int64_t stride = box->elements;
    for (int axis = 0; axis < type->rank && box->elements > 0; axis++) {
        int64_t size = (int64_t)type->shape[axis];
        stride /= size;
        for (int place = 0; place < axes->count; place++)
            if (axes->at[place] == axis && lengths[place] > 1)
                box->axes[box->count++] = (struct box_axis){size, stride, lengths[place], befores[place]};
    }
    if (box->count == 0)
        box->axes[box->count++] = (struct box_axis){(int64_t)larger((uint64_t)box->elements, 1), 1, 1, 0};
}

void box_add_single(struct box *box)
{
    box->axes[box->count] = (struct box_axis){1, box->axes[box->count - 1].stride, 1, 0};
    box->count++;
}

double box_volume(const struct box *box)
{
    double volume = 1;
    for (int a = 0; a < box->count; a++)
        volume *= box->axes[a].length;
    return volume;
}

bool box_ends_in_plane(const struct box *box)
{
    const struct box_axis *last = &box->axes[box->count - 1];
    return box->count > 1 && last[-1].stride == last->size * last->stride;
}
