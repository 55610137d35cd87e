/* Arrays: a dtype and a shape, little-endian, in C order. */
#pragma once

#include "protocol/error.h"

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* X(enumerator, name, C type) for the dtypes that C has, in which ops compute. */
#define FOR_EACH_DTYPE(X)                                                                                    \
    X(DTYPE_U8, u8, uint8_t)                                                                                 \
    X(DTYPE_I8, i8, int8_t)                                                                                  \
    X(DTYPE_U16, u16, uint16_t)                                                                              \
    X(DTYPE_I16, i16, int16_t)                                                                               \
    X(DTYPE_U32, u32, uint32_t)                                                                              \
    X(DTYPE_I32, i32, int32_t)                                                                               \
    X(DTYPE_U64, u64, uint64_t)                                                                              \
    X(DTYPE_I64, i64, int64_t)                                                                               \
    X(DTYPE_F32, f32, float)                                                                                 \
    X(DTYPE_F64, f64, double)

#define DTYPE_ENUMERATOR(id, name, type) id,
/* The last two are for storage; half.h converts them. */
enum dtype { FOR_EACH_DTYPE(DTYPE_ENUMERATOR) DTYPE_F16, DTYPE_BF16, DTYPE_COUNT };
#define C_DTYPE_COUNT DTYPE_F16
#undef DTYPE_ENUMERATOR

enum { ARRAY_MAX_RANK = 8, SHAPE_TEXT_SIZE = 180 };

/* No array is larger, so sums and small multiples of sizes cannot overflow 64 bits. */
#define ARRAY_MAX_BYTES (UINT64_C(1) << 52)

struct array_type {
    enum dtype dtype;
    int rank;
    uint64_t shape[ARRAY_MAX_RANK];
};

/* Indexed by dtype; ends with NULL. */
extern const char *const dtype_names[DTYPE_COUNT + 1];

static inline bool dtype_is_float(enum dtype dtype)
{
    return dtype >= DTYPE_F32;
}

static inline bool dtype_is_half(enum dtype dtype)
{
    return dtype >= DTYPE_F16;
}

static inline bool dtype_is_signed(enum dtype dtype)
{
    return dtype_is_float(dtype) || dtype % 2 == 1;
}

static inline size_t dtype_size(enum dtype dtype)
{
    if (dtype_is_half(dtype))
        return 2;
    return dtype_is_float(dtype) ? (dtype == DTYPE_F32 ? 4 : 8) : (size_t)1 << (dtype / 2);
}

/* Fails with too_large if the sizes, zeros left out, multiply to more than ARRAY_MAX_BYTES. Any product of
 * a checked array's sizes is therefore safe. */
int array_check(const struct array_type *type, struct error *err);

uint64_t array_count(const struct array_type *type);
uint64_t array_bytes(const struct array_type *type);
bool array_same_shape(const struct array_type *a, const struct array_type *b);

/* Writes "[480,640,3]" and returns `out`. */
const char *shape_format(char out[SHAPE_TEXT_SIZE], const struct array_type *type);

#ifdef __cplusplus
}
#endif
