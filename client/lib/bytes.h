/* A growing byte buffer that msgpack-c can write to. A failed allocation sticks, to be checked once. */
#pragma once

#include "protocol/pack.h"

struct bytes {
    char *data;
    size_t size, capacity;
    bool failed;
};

/* Makes room for `extra` more bytes; false if it cannot. */
bool gj_bytes_reserve(struct bytes *bytes, size_t extra);
void gj_bytes_append(struct bytes *bytes, const void *data, size_t size);
/* Removes the first `size` bytes, and gives a large buffer back once it is empty. */
void gj_bytes_consume(struct bytes *bytes, size_t size);
msgpack_packer gj_bytes_packer(struct bytes *bytes);
