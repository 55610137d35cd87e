/* Raw samples, whose layout must be told or recognised. */
#pragma once

#include "client/gpuctl/formats/codec.h"

struct pixel_format {
    const char *name;
    enum dtype dtype;
    unsigned channels;
    bool big_endian, bgr;
    bool assumed; /* taken without --format */
};

/* In the order of raw_format_names. */
enum pixel_format_id {
    GRAY8,
    GRAY16LE,
    GRAY16BE,
    GRAYF32LE,
    RGB24,
    BGR24,
    RGBA,
    BGRA,
    RGB48LE,
    PIXEL_FORMAT_COUNT
};

extern const struct pixel_format pixel_formats[PIXEL_FORMAT_COUNT];

static inline size_t pixel_size(const struct pixel_format *format)
{
    return format->channels * dtype_size(format->dtype);
}

struct frame_layout {
    const struct pixel_format *format;
    uint64_t width, height;
};

/* Whether the bytes clearly are one picture of a common or square size, in `format` if that is not NULL.
 * Either way `layouts` gets those that fit the length, the likeliest first. */
bool raw_recognise(const uint8_t *data, size_t size, const struct pixel_format *format,
                   struct frame_layout layouts[MAX_RAW_CHOICES], int *count);
