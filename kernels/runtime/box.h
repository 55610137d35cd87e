/* The box of neighbours around each element of an array of any rank. For the host and the device. */
#pragma once

#include "kernels/runtime/axes.h"
#include "kernels/runtime/element.h"

#ifdef __cplusplus
extern "C" {
#endif

struct box_axis {
    int64_t size, stride; /* of the array, in elements */
    int length, before;   /* of the box, which starts `before` elements before its own */
};

struct box {
    int count; /* at least 1 */
    enum border border;
    int64_t elements;                         /* of the array */
    struct box_axis axes[ARRAY_MAX_RANK + 1]; /* outermost first, with room for box_add_single */
};

/* `lengths` and `befores` parallel axes->at. Axes along which the box has a length of 1 are left out. */
void box_plan(struct box *box, const struct array_type *type, const struct axes *axes, const int *lengths,
              const int *befores, enum border border);

/* Adds a last axis of size 1, so that what lay within the one before is a row of its own. */
void box_add_single(struct box *box);

/* How many elements a box holds. */
double box_volume(const struct box *box);

/* Whether the last two axes are those of an image: no other lies between them. */
bool box_ends_in_plane(const struct box *box);

/* The dtype in which expressions of `dtype` do float arithmetic. */
static inline enum dtype float_dtype_of(enum dtype dtype)
{
    return dtype == DTYPE_F32 || dtype_size(dtype) < 4 ? DTYPE_F32 : DTYPE_F64;
}

/* The choices of a `dtype` parameter, and what one that was given stands for. */
extern const char *const result_dtype_names[];
static inline enum dtype result_dtype_chosen(const struct param_value *dtype, enum dtype same)
{
    return dtype->choice == C_DTYPE_COUNT ? same : (enum dtype)dtype->choice;
}

/* border_source, which a kernel calls rather than repeats. */
#ifdef __CUDACC__
static __device__ __noinline__
#else
static inline
#endif
    __attribute__((unused)) int64_t
    box_border_source(enum border border, int64_t at, int64_t size)
{
    return border_source(border, at, size);
}

/* Moves from the element `index` to one in its box, along the first `count` axes only. `tap` counts the box's
 * places along those, in C order. Gives -1 for a place where the border is blank. */
PORTABLE int64_t box_move(const struct box *box, int count, int64_t index, unsigned tap)
{
    int64_t moved = index;
    ROLLED
    for (int a = count - 1; a >= 0; a--) {
        const struct box_axis *axis = &box->axes[a];
        int64_t at = (int64_t)((uint64_t)index / (uint64_t)axis->stride % (uint64_t)axis->size);
        int64_t source =
            border_source(box->border, at + tap % (unsigned)axis->length - axis->before, axis->size);
        if (source < 0)
            return -1;
        moved += (source - at) * axis->stride;
        tap /= (unsigned)axis->length;
    }
    return moved;
}

#ifdef __cplusplus
}
#endif
