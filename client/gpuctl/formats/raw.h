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

struct named_format {
    struct text word; /* empty if the name gives none */
    int id;           /* into raw_format_names; -1 if there is none, or it is not read */
};

/* The last that the name gives. */
struct named_format raw_format_in_name(const char *name);

/* "YUV" or the like, if the word is a pixel format that is known but not read; else NULL. */
const char *raw_unread_kind(struct text word);
