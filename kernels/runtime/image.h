/* An array seen as a batch of images. */
#pragma once

#include "protocol/array.h"

#ifdef __cplusplus
extern "C" {
#endif

/* X(enumerator, name, C type) for the dtypes that an image may have. */
#define FOR_EACH_IMAGE_DTYPE(X)                                                                              \
    X(DTYPE_U8, u8, uint8_t)                                                                                 \
    X(DTYPE_U16, u16, uint16_t)                                                                              \
    X(DTYPE_I16, i16, int16_t)                                                                               \
    X(DTYPE_F32, f32, float)                                                                                 \
    X(DTYPE_F64, f64, double)

enum { IMAGE_MAX_CHANNELS = 4 };

struct image {
    enum dtype dtype;
    int channels;
    int64_t batch, height, width;
};

/* With `allow_line`, a 1-D array is an image of one row. Fails with bad_op. */
int image_plan(struct image *image, const struct array_type *type, bool allow_line, struct error *err);
/* Its two checks. */
int image_check_shape(const struct array_type *type, bool allow_line, struct error *err);
int image_check_dtype(const struct array_type *type, struct error *err);

#ifdef __cplusplus
}
#endif
