#include "kernels/runtime/image.h"

static bool is_image_dtype(enum dtype dtype)
{
#define MATCHES(id, name, type) dtype == id ||
    return FOR_EACH_IMAGE_DTYPE(MATCHES) false;
}

int image_check_shape(const struct array_type *type, bool allow_line, struct error *err)
{
    char shape[SHAPE_TEXT_SIZE];
    int rank = type->rank;
    if (rank < (allow_line ? 1 : 2) || rank > 4)
        return error_set(err, ERR_BAD_OP, "the input's shape is %s; it must be %s[H,W], [H,W,C] or [N,H,W,C]",
                         shape_format(shape, type), allow_line ? "[W], " : "");
    uint64_t channels = rank > 2 ? type->shape[rank - 1] : 1;
    if (channels < 1 || channels > IMAGE_MAX_CHANNELS)
        return error_set(err, ERR_BAD_OP,
                         "the input's shape is %s; its last size counts channels and must be 1 to %d "
                         "(a batch of grey images is [N,H,W,1])",
                         shape_format(shape, type), IMAGE_MAX_CHANNELS);
    return 0;
}

int image_check_dtype(const struct array_type *type, struct error *err)
{
    if (!is_image_dtype(type->dtype))
        return error_set(err, ERR_BAD_OP,
                         "the input's dtype is %s; it must be u8, u16, i16, f32 or f64 "
                         "(a map step with expr x and a dtype converts it)",
                         dtype_names[type->dtype]);
    return 0;
}

int image_plan(struct image *image, const struct array_type *type, bool allow_line, struct error *err)
{
    if (image_check_shape(type, allow_line, err) || image_check_dtype(type, err))
        return err->code;
    int rank = type->rank;
    const uint64_t *sizes = type->shape + (rank == 4);
    *image = (struct image){
        .dtype = type->dtype,
        .channels = rank > 2 ? (int)type->shape[rank - 1] : 1,
        .batch = rank == 4 ? type->shape[0] : 1,
        .height = rank == 1 ? 1 : sizes[0],
        .width = rank == 1 ? sizes[0] : sizes[1],
    };
    return 0;
}
