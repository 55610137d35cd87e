#include "protocol/pack.h"

#include "protocol/half.h"

#include <string.h>

void pack_element(msgpack_packer *packer, enum dtype dtype, const void *element)
{
#define PACK_AS(id, name, type)                                                                              \
    if (dtype == id) {                                                                                       \
        type value;                                                                                          \
        memcpy(&value, element, sizeof value);                                                               \
        if (dtype_is_float(id))                                                                              \
            msgpack_pack_double(packer, (double)value);                                                      \
        else if (dtype_is_signed(id))                                                                        \
            msgpack_pack_int64(packer, (int64_t)value);                                                      \
        else                                                                                                 \
            msgpack_pack_uint64(packer, (uint64_t)value);                                                    \
    }
    FOR_EACH_DTYPE(PACK_AS)
#undef PACK_AS
    if (dtype_is_half(dtype)) {
        uint16_t half;
        memcpy(&half, element, sizeof half);
        msgpack_pack_double(packer, dtype == DTYPE_F16 ? f32_of_f16(half) : f32_of_bf16(half));
    }
}
