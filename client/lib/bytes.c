#include "client/lib/bytes.h"

enum { FIRST_CAPACITY = 128, KEPT_CAPACITY = 1 << 20 };

bool gj_bytes_reserve(struct bytes *bytes, size_t extra)
{
    if (extra <= bytes->capacity - bytes->size)
        return true;
    size_t capacity = bytes->capacity ? 2 * bytes->capacity : FIRST_CAPACITY;
    if (capacity < bytes->size + extra)
        capacity = bytes->size + extra;
    char *data = realloc(bytes->data, capacity);
    if (!data)
        return false;
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

void gj_bytes_append(struct bytes *bytes, const void *data, size_t size)
{
    if (!gj_bytes_reserve(bytes, size)) {
        bytes->failed = true;
    } else if (size > 0) {
        memcpy(bytes->data + bytes->size, data, size);
        bytes->size += size;
    }
}

void gj_bytes_consume(struct bytes *bytes, size_t size)
{
    bytes->size -= size;
    if (bytes->size > 0 && size > 0) {
        memmove(bytes->data, bytes->data + size, bytes->size);
    } else if (bytes->size == 0 && bytes->capacity > KEPT_CAPACITY) {
        free(bytes->data);
        *bytes = (struct bytes){0};
    }
}

static int write_packed(void *bytes, const char *data, size_t size)
{
    gj_bytes_append(bytes, data, size);
    return 0;
}

msgpack_packer gj_bytes_packer(struct bytes *bytes)
{
    return (msgpack_packer){.data = bytes, .callback = write_packed};
}
