#include "protocol/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DTYPE_NAME(id, name, type) [id] = #name,
const char *const dtype_names[DTYPE_COUNT + 1] = {FOR_EACH_DTYPE(DTYPE_NAME) "f16", "bf16"};

int array_check(const struct array_type *type, struct error *err)
{
    uint64_t bytes = dtype_size(type->dtype);
    for (int i = 0; i < type->rank; i++) {
        if (type->shape[i] == 0)
            continue;
        if (__builtin_mul_overflow(bytes, type->shape[i], &bytes) || bytes > ARRAY_MAX_BYTES) {
            char shape[SHAPE_TEXT_SIZE];
            return error_set(err, ERR_TOO_LARGE, "%s %s is too large; an array holds at most 2^52 bytes",
                             dtype_names[type->dtype], shape_format(shape, type));
        }
    }
    return 0;
}

uint64_t array_count(const struct array_type *type)
{
    uint64_t count = 1;
    for (int i = 0; i < type->rank; i++)
        count *= type->shape[i];
    return count;
}

uint64_t array_bytes(const struct array_type *type)
{
    return array_count(type) * dtype_size(type->dtype);
}

bool array_same_shape(const struct array_type *a, const struct array_type *b)
{
    return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof a->shape[0]) == 0;
}

const char *shape_format(char out[SHAPE_TEXT_SIZE], const struct array_type *type)
{
    char *at = out;
    *at++ = '[';
    for (int i = 0; i < type->rank; i++)
        at += sprintf(at, "%s%" PRIu64, i ? "," : "", type->shape[i]);
    memcpy(at, "]", 2);
    return out;
}
