/* The names of raw formats, for --format and in a file's name such as frame_640x480_bgr24.raw. */
#include "client/gpuctl/formats/raw.h"

#include <ctype.h>
#include <strings.h>

const struct pixel_format pixel_formats[PIXEL_FORMAT_COUNT] = {
    [GRAY8] = {"gray8", DTYPE_U8, 1, .assumed = true},
    [GRAY16LE] = {"gray16le", DTYPE_U16, 1, .assumed = true},
    [GRAY16BE] = {"gray16be", DTYPE_U16, 1, .big_endian = true},
    [GRAYF32LE] = {"grayf32le", DTYPE_F32, 1, .assumed = false},
    [RGB24] = {"rgb24", DTYPE_U8, 3, .assumed = true},
    [BGR24] = {"bgr24", DTYPE_U8, 3, .bgr = true},
    [RGBA] = {"rgba", DTYPE_U8, 4, .assumed = true},
    [BGRA] = {"bgra", DTYPE_U8, 4, .bgr = true},
    [RGB48LE] = {"rgb48le", DTYPE_U16, 3, .assumed = true},
};

#define DTYPE_NAME(id, name, type) #name,
const char *const raw_format_names[] = {
    "gray8", "gray16le", "gray16be", "grayf32le", "rgb24",
    "bgr24", "rgba",     "bgra",     "rgb48le",   FOR_EACH_DTYPE(DTYPE_NAME) "f16",
    "bf16",  NULL};

/* Other spellings of what --format takes. */
static const char *const aliases[][2] = {
    {"bgr", "bgr24"},         {"bgr888", "bgr24"},   {"bgr8", "bgr24"},        {"rgb888", "rgb24"},
    {"rgb8", "rgb24"},        {"rgba8888", "rgba"},  {"bgra8888", "bgra"},     {"rgb48", "rgb48le"},
    {"gray16", "gray16le"},   {"grey8", "gray8"},    {"mono8", "gray8"},       {"mono16", "gray16le"},
    {"uint16be", "gray16be"}, {"u16be", "gray16be"}, {"grayf32", "grayf32le"}, {"uint8", "u8"},
    {"int8", "i8"},           {"uint16", "u16"},     {"int16", "i16"},         {"uint32", "u32"},
    {"int32", "i32"},         {"uint64", "u64"},     {"int64", "i64"},         {"float32", "f32"},
    {"fp32", "f32"},          {"f32le", "f32"},      {"float", "f32"},         {"float64", "f64"},
    {"fp64", "f64"},          {"f64le", "f64"},      {"float16", "f16"},       {"fp16", "f16"},
    {"bfloat16", "bf16"},
};

/* How words start that name a format which is not read: YUV, and then RGB in other packings. */
static const char *const unread[] = {"yuv",  "yuy2", "yuyv", "yvyu",    "uyvy",   "i420",   "yv12",
                                     "nv12", "nv16", "nv21", "p010",    "rgb565", "bgr565", "rgb555",
                                     "argb", "abgr", "gbrp", "rgb48be", "rgba64"};
enum { YUV_COUNT = 11 };

const char *raw_unread_kind(struct text word)
{
    for (size_t i = 0; i < sizeof unread / sizeof *unread; i++)
        if (word.size >= strlen(unread[i]) && strncasecmp(word.data, unread[i], strlen(unread[i])) == 0)
            return i < YUV_COUNT ? "YUV" : "that packing of RGB";
    return NULL;
}

/* An index into raw_format_names, or -1. */
static int format_of_word(struct text word)
{
    char lower[16] = "";
    for (size_t i = 0; i < word.size && word.size < sizeof lower; i++)
        lower[i] = (char)tolower((uint8_t)word.data[i]);
    for (size_t i = 0; i < sizeof aliases / sizeof *aliases; i++)
        if (strcmp(lower, aliases[i][0]) == 0)
            return text_find(text_of(aliases[i][1]), raw_format_names);
    return text_find(text_of(lower), raw_format_names);
}

struct named_format raw_format_in_name(const char *name)
{
    struct named_format named = {.id = -1};
    for (const char *at = name; *at; at += *at != '\0') {
        struct text word = {at, 0};
        for (; isalnum((uint8_t)*at); at++)
            word.size++;
        int id = format_of_word(word);
        if (id - PIXEL_FORMAT_COUNT == DTYPE_F16 && word.size == 3 && word.data > name &&
            word.data[-1] != '.')
            continue; /* more likely an aperture */
        /* A dtype, or .yuv, adds nothing to a pixel format before it. */
        bool is_vague = id >= PIXEL_FORMAT_COUNT || (word.size == 3 && id < 0);
        bool has_pixel_format = named.word.size > 0 && named.id < PIXEL_FORMAT_COUNT;
        if ((id >= 0 || raw_unread_kind(word)) && !(is_vague && has_pixel_format))
            named = (struct named_format){word, id};
    }
    return named;
}
