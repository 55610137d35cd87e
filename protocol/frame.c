#include "protocol/frame.h"

#include <inttypes.h>

enum counted { COUNTS_BYTES, COUNTS_ELEMENTS, COUNTS_PAIRS };

struct format {
    uint8_t length_bytes; /* of the big-endian count after the tag */
    uint8_t fixed_bytes;  /* that follow whatever the count */
    enum counted counted;
};

enum { FIRST_FORMAT = 0xc0, UNUSED_TAG = 0xc1, LAST_FORMAT = 0xdf };

/* clang-format off */
static const struct format formats[LAST_FORMAT - FIRST_FORMAT + 1] = {
    /* nil, unused, bools */ {0, 0, 0}, {0, 0, 0}, {0, 0, 0}, {0, 0, 0},
    /* bin */     {1, 0, 0}, {2, 0, 0}, {4, 0, 0},
    /* ext */     {1, 1, 0}, {2, 1, 0}, {4, 1, 0},
    /* float */   {0, 4, 0}, {0, 8, 0},
    /* uint */    {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},
    /* int */     {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},
    /* fixext */  {0, 2, 0}, {0, 3, 0}, {0, 5, 0}, {0, 9, 0}, {0, 17, 0},
    /* str */     {1, 0, 0}, {2, 0, 0}, {4, 0, 0},
    /* array */   {2, 0, COUNTS_ELEMENTS}, {4, 0, COUNTS_ELEMENTS},
    /* map */     {2, 0, COUNTS_PAIRS}, {4, 0, COUNTS_PAIRS},
};
/* clang-format on */

struct header {
    uint64_t bytes; /* of the element, its children aside */
    uint64_t children;
    bool container;
};

/* False if the header is not all there yet. */
static bool header_read(struct header *header, const uint8_t *at, size_t available)
{
    uint8_t tag = at[0];
    struct format format = {0, 0, COUNTS_BYTES};
    uint64_t count = 0;
    if (tag >= FIRST_FORMAT && tag <= LAST_FORMAT) {
        format = formats[tag - FIRST_FORMAT];
        if (available <= format.length_bytes)
            return false;
        for (int i = 1; i <= format.length_bytes; i++)
            count = count << 8 | at[i];
    } else if ((tag & 0xe0) == 0xa0) {
        count = tag & 0x1f;
    } else if ((tag & 0xe0) == 0x80) {
        count = tag & 0x0f;
        format.counted = tag & 0x10 ? COUNTS_ELEMENTS : COUNTS_PAIRS;
    }
    header->container = format.counted != COUNTS_BYTES;
    header->bytes = 1U + format.length_bytes + format.fixed_bytes + (header->container ? 0 : count);
    header->children = !header->container ? 0 : format.counted == COUNTS_PAIRS ? 2 * count : count;
    return true;
}

int frame_scan(struct frame *frame, const void *data, size_t available, struct error *err)
{
    const uint8_t *bytes = data;
    while (!frame->last_header_read && frame->size < available) {
        struct header header;
        if (bytes[frame->size] == UNUSED_TAG)
            return error_set(err, ERR_BAD_REQUEST, "byte %zu, 0xc1, is not MessagePack", frame->size);
        if (!header_read(&header, bytes + frame->size, available - frame->size))
            break;
        if (frame->size + header.bytes > MAX_MESSAGE_BYTES)
            return error_set(err, ERR_TOO_LARGE,
                             "the message is %" PRIu64 " bytes or more; the limit is 65 MiB, so send larger "
                             "arrays through a region",
                             frame->size + header.bytes);
        if (frame->elements + header.children > MAX_MESSAGE_ELEMENTS)
            return error_set(err, ERR_TOO_LARGE,
                             "the message has %" PRIu64 " elements or more; the limit is %d, so send long "
                             "lists as data",
                             frame->elements + header.children, MAX_MESSAGE_ELEMENTS);
        if (header.container && frame->depth == MAX_MESSAGE_DEPTH)
            return error_set(err, ERR_TOO_LARGE, "the message nests deeper than %d levels",
                             MAX_MESSAGE_DEPTH);

        frame->size += header.bytes;
        frame->elements += (uint32_t)header.children;
        if (header.children > 0) {
            frame->unread[frame->depth++] = (uint32_t)header.children;
            continue;
        }
        while (frame->depth > 0 && --frame->unread[frame->depth - 1] == 0)
            frame->depth--;
        frame->last_header_read = frame->depth == 0;
    }
    frame->complete = frame->last_header_read && frame->size <= available;
    return 0;
}
