#include "kernels/runtime/reals.h"

#include "kernels/runtime/element.h"
#include "kernels/runtime/workers.h"

VECTORISED static void load(double *restrict values, const void *array, enum dtype dtype, int64_t first,
                            int64_t count)
{
#define LOAD(id, name, type)                                                                                 \
    for (int64_t i = 0; i < (dtype == id ? count : 0); i++)                                                  \
        values[i] = (double)((const type *)array)[first + i];
    FOR_EACH_DTYPE(LOAD)
}

/* The same as element_of_real for integers of up to 16 bits, in steps that vectors have. */
static inline uint64_t short_of_real(double value, enum dtype dtype)
{
    double least = -(double)element_sign(dtype), most = (double)element_mask(dtype) + least;
    value = value == value ? value : 0;
    return (uint32_t)(int32_t)rint(value < least ? least : value > most ? most : value);
}

VECTORISED static void store(void *array, enum dtype dtype, int64_t first, const double *restrict values,
                             int64_t count)
{
#define STORE(id, name, type)                                                                                \
    for (int64_t i = 0; i < (dtype == id ? count : 0); i++)                                                  \
        element_store(array, first + i, id,                                                                  \
                      (sizeof(type) <= 2 ? short_of_real : element_of_real)(values[i], id));
    FOR_EACH_DTYPE(STORE)
}

void reals_load(double *restrict values, const void *array, enum dtype dtype, int64_t first, int64_t count)
{
    load(values, array, dtype, first, count);
}

void reals_store(void *array, enum dtype dtype, int64_t first, const double *restrict values, int64_t count)
{
    store(array, dtype, first, values, count);
}
