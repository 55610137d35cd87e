/* gzip, through zlib, which unlike libdeflate needs no size in advance. */
#include "client/gpuctl/formats/packed.h"
#include "client/gpuctl/formats/samples.h"

#include <limits.h>

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_WINDOW = 16 + MAX_WBITS, FIRST_BYTES = 1 << 20 };

static uInt at_most_uint(size_t size)
{
    return size < UINT_MAX ? size : UINT_MAX;
}

/* The last four bytes give the size, unless the file is cut short. So they are believed only if the part that
 * has been unpacked bears them out. */
static bool is_bound_to_pass(const struct reading *reading, uint64_t limit, size_t consumed, size_t produced)
{
    return produced > 0 && load_le32(reading->data + reading->size - 4) > limit &&
           (double)produced / (double)consumed * (double)reading->size > (double)limit;
}

static int inflate_members(struct reading *reading, z_stream *stream, struct unpacked *content)
{
    const uint8_t *end = reading->data + reading->size;
    uint64_t limit = unpacked_limit(reading);
    stream->next_in = reading->data;
    for (size_t capacity = 0;;) {
        if (content->size > limit ||
            is_bound_to_pass(reading, limit, stream->next_in - reading->data, content->size))
            return unpacks_too_far(reading);
        if (content->size == capacity) {
            capacity = 2 * capacity + FIRST_BYTES <= limit ? 2 * capacity + FIRST_BYTES : limit + 1;
            uint8_t *grown = realloc(content->memory, capacity);
            if (!grown)
                return out_of_memory(reading->err);
            content->data = content->memory = grown;
        }
        stream->avail_in = at_most_uint(end - stream->next_in);
        stream->next_out = content->memory + content->size;
        stream->avail_out = at_most_uint(capacity - content->size);
        int status = inflate(stream, Z_NO_FLUSH);
        content->size = stream->next_out - content->memory;
        if (status == Z_BUF_ERROR)
            return bad_file(reading->err, "the gzip file is truncated");
        if (status == Z_MEM_ERROR)
            return out_of_memory(reading->err);
        if (status != Z_OK && status != Z_STREAM_END)
            return bad_file(reading->err, "the gzip file is corrupt: %s",
                            stream->msg ? stream->msg : "bad data");
        if (status == Z_OK)
            continue;
        /* Members follow each other as their contents do. Tapes pad them with zeros. */
        while (stream->next_in < end && *stream->next_in == 0)
            stream->next_in++;
        if (stream->next_in == end)
            return content->size > limit ? unpacks_too_far(reading) : 0;
        inflateReset(stream);
    }
}

int unpack_gzip(struct reading *reading, struct unpacked *content)
{
    z_stream stream = {0};
    if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
        return out_of_memory(reading->err);
    int code = inflate_members(reading, &stream, content);
    inflateEnd(&stream);
    return code;
}
