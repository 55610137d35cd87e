#include "client/gpuctl/formats/raw.h"

#include "client/gpuctl/formats/samples.h"

#include <ctype.h>
#include <stdio.h>

/* Returns the end of "640x480", or NULL. */
static const char *scan_size(const char *text, uint64_t *width, uint64_t *height)
{
    char *end;
    if (!isdigit((uint8_t)*text))
        return NULL;
    *width = strtoull(text, &end, 10);
    if (tolower((uint8_t)end[0]) != 'x' || !isdigit((uint8_t)end[1]))
        return NULL;
    *height = strtoull(end + 1, &end, 10);
    return *width > 0 && *width <= UINT32_MAX && *height > 0 && *height <= UINT32_MAX ? end : NULL;
}

int format_parse_size(const char *text, struct read_options *options, struct error *err)
{
    char shown[QUOTED_SIZE];
    const char *end = scan_size(text, &options->width, &options->height);
    if (!end || *end)
        return error_set(err, ERR_BAD_REQUEST,
                         "--size is %s; give the width and height in pixels, such as 640x480",
                         quoted(shown, text_of(text)));
    return 0;
}

int format_check_options(const struct read_options *options, struct error *err)
{
    char shown[QUOTED_SIZE], names[160];
    const char *unread = options->raw_format ? raw_unread_kind(text_of(options->raw_format)) : NULL;
    if (options->raw_format && text_find(text_of(options->raw_format), raw_format_names) < 0)
        return error_set(err, ERR_BAD_REQUEST, "--format is %s%s%s; raw files can be %s",
                         quoted(shown, text_of(options->raw_format)),
                         unread ? ", but ffmpeg or the like must convert " : "", unread ? unread : "",
                         text_join(names, sizeof names, raw_format_names));
    if (options->columns && !options->columns[0])
        return error_set(err, ERR_BAD_REQUEST, "--column is empty; give a name, or a number from 1");
    return 0;
}

/* The bytes after --offset, and what is known of their layout. */
struct raw {
    struct reading *reading;
    size_t size;
    struct frame_layout layout;
    uint64_t frames;
    const char *name; /* without its folder */
    struct named_format named;
    bool is_as_named;
    struct pixel_format of_dtype; /* for a layout that pixel_formats lacks */
};

static const struct pixel_format *format_of_id(struct raw *raw, int id, unsigned channels)
{
    if (id < PIXEL_FORMAT_COUNT)
        return &pixel_formats[id];
    raw->of_dtype = (struct pixel_format){
        .name = raw_format_names[id], .dtype = id - PIXEL_FORMAT_COUNT, .channels = channels};
    for (int i = 0; i < PIXEL_FORMAT_COUNT; i++)
        if (pixel_formats[i].assumed && pixel_formats[i].dtype == raw->of_dtype.dtype &&
            pixel_formats[i].channels == channels)
            return &pixel_formats[i];
    return &raw->of_dtype;
}

static size_t row_stride(const struct raw *raw, const struct frame_layout *layout)
{
    uint64_t stride = raw->reading->options->stride;
    return stride ? stride : layout->width * pixel_size(layout->format);
}

/* The whole frames that fill the file exactly, or 0. The last row may lack its padding. */
static uint64_t count_frames(const struct raw *raw, const struct frame_layout *layout)
{
    size_t row_bytes = layout->width * pixel_size(layout->format), stride = row_stride(raw, layout);
    if (stride < row_bytes || (raw->size % stride != 0 && raw->size % stride != row_bytes))
        return 0;
    size_t rows = raw->size / stride + (raw->size % stride != 0);
    return rows % layout->height == 0 ? rows / layout->height : 0;
}

/* A dtype leaves the channels open: one frame of 3 or 4 is likelier than that many frames. */
static bool fit_named_format(struct raw *raw)
{
    static const unsigned channels[] = {4, 3, 1};
    struct frame_layout layout = raw->layout;
    for (size_t i = 0; i < sizeof channels / sizeof *channels && raw->named.id >= 0; i++) {
        layout.format = format_of_id(raw, raw->named.id, channels[i]);
        raw->frames = count_frames(raw, &layout);
        if (raw->frames == 1 || (raw->frames > 0 && channels[i] == 1)) {
            raw->layout = layout;
            raw->is_as_named = true;
            return true;
        }
    }
    return false;
}

/* With --stride several formats can fit; the widest leaves the least padding. */
static bool fit_format(struct raw *raw)
{
    struct frame_layout layout = raw->layout;
    if (layout.format)
        return (raw->frames = count_frames(raw, &layout)) > 0;
    if (fit_named_format(raw))
        return true;
    for (int id = 0; id < PIXEL_FORMAT_COUNT; id++) {
        layout.format = &pixel_formats[id];
        if (layout.format->assumed && count_frames(raw, &layout) == 1)
            raw->layout = layout;
    }
    raw->frames = 1;
    return raw->layout.format != NULL;
}

static void offer(struct decoded *out, const struct frame_layout *layout)
{
    if (out->choice_count < MAX_RAW_CHOICES)
        snprintf(out->choices[out->choice_count++], sizeof out->choices[0],
                 "--size %" PRIu64 "x%" PRIu64 " --format %s", layout->width, layout->height,
                 layout->format->name);
}

static int refuse_size(const struct raw *raw, const char *source)
{
    struct reading *reading = raw->reading;
    struct frame_layout layout = raw->layout;
    for (int id = 0; id < PIXEL_FORMAT_COUNT; id++) {
        layout.format = &pixel_formats[id];
        if (count_frames(raw, &layout) > 0)
            offer(reading->out, &layout);
    }
    layout.format = raw->layout.format ? raw->layout.format : &pixel_formats[GRAY8];
    size_t stride = row_stride(raw, &layout), row_bytes = layout.width * pixel_size(layout.format);
    if (stride < row_bytes)
        return error_set(reading->err, ERR_BAD_REQUEST,
                         "--stride is %zu bytes, but a row of %" PRIu64 " %s pixels takes %zu", stride,
                         layout.width, layout.format->name, row_bytes);
    double frame_bytes = (double)stride * (double)layout.height;
    if (!raw->layout.format && (double)raw->size == 1.5 * frame_bytes)
        return error_set(reading->err, ERR_BAD_REQUEST,
                         "%zu bytes are as long as a %" PRIu64 "x%" PRIu64
                         " frame of YUV 4:2:0, which is not read; convert it with ffmpeg, or check %s",
                         raw->size, layout.width, layout.height, source);
    if (raw->layout.format)
        return error_set(reading->err, ERR_BAD_REQUEST,
                         "%zu bytes are not a whole number of %" PRIu64 "x%" PRIu64
                         " %s frames (%.0f bytes each); "
                         "check %s, --format, --offset and --stride, or whether the file is truncated",
                         raw->size, layout.width, layout.height, layout.format->name, frame_bytes, source);
    return error_set(reading->err, ERR_BAD_REQUEST,
                     "%zu bytes are not one %" PRIu64 "x%" PRIu64
                     " frame of gray8 (%.0f bytes), gray16le, rgb24, rgba or "
                     "rgb48le; check %s, --offset and --stride, or give --format for several frames",
                     raw->size, layout.width, layout.height, frame_bytes, source);
}

/* Takes the first WxH in the file's name that fits its length; failing that, leaves the last in the layout.
 */
static bool fit_size_in_name(struct raw *raw)
{
    const char *start = raw->name;
    for (const char *at = start; *at; at++) {
        uint64_t width, height;
        if ((at > start && isdigit((uint8_t)at[-1])) || !scan_size(at, &width, &height))
            continue;
        raw->layout.width = width;
        raw->layout.height = height;
        if (fit_format(raw))
            return true;
    }
    return false;
}

static int recognise(struct raw *raw)
{
    struct reading *reading = raw->reading;
    if (reading->options->stride)
        return error_set(reading->err, ERR_BAD_REQUEST, "--stride needs --size WxH");
    struct frame_layout layouts[MAX_RAW_CHOICES];
    int count;
    const struct pixel_format *format = raw->layout.format;
    int id = raw->named.id - PIXEL_FORMAT_COUNT == DTYPE_F32 ? GRAYF32LE : raw->named.id;
    const uint8_t *data = reading->data + reading->options->offset;
    if ((!format && id >= 0 && id < PIXEL_FORMAT_COUNT &&
         raw_recognise(data, raw->size, &pixel_formats[id], layouts, &count)) ||
        raw_recognise(data, raw->size, format, layouts, &count)) {
        raw->layout = layouts[0];
        raw->frames = 1;
        return 0;
    }
    for (int i = 0; i < count; i++)
        offer(reading->out, &layouts[i]);
    return error_set(
        reading->err, ERR_BAD_REQUEST,
        "no common frame size stands out for these %zu raw bytes; give --size WxH, or --format with a "
        "dtype such as f32 for a flat array",
        raw->size);
}

/* A name that says YUV may still hold one plane of it. */
static int refuse_unread(const struct raw *raw, int code)
{
    struct text word = raw->named.word;
    const struct frame_layout *layout = &raw->layout;
    char size[48] = "WxH";
    if (raw->named.id >= 0 || word.size == 0 || (code == 0 && layout->format == &pixel_formats[GRAY8]))
        return code;
    if (layout->width)
        snprintf(size, sizeof size, "%" PRIu64 "x%" PRIu64, layout->width, layout->height);
    raw->reading->out->choice_count = 0;
    return bad_file(
        raw->reading->err,
        "the name says %.*s, and %s is not read; convert it with ffmpeg -f rawvideo -pixel_format %.*s "
        "-video_size %s -i FILE out.png, or give --format if the name is wrong",
        TEXT_ARG(word), raw_unread_kind(word), TEXT_ARG(word.size == 3 ? text_of("yuv420p") : word), size);
}

static int find_layout(struct raw *raw)
{
    const struct pixel_format *given = raw->layout.format;
    const char *evidence = "its length", *flags = "--format";
    int code = 0;
    if (raw->layout.width) {
        code = fit_format(raw) ? 0 : refuse_size(raw, "--size");
        if (given)
            return code;
        evidence = raw->is_as_named ? "its name" : evidence;
    } else {
        bool named = fit_size_in_name(raw);
        if (!named)
            code = raw->layout.width ? refuse_size(raw, "the size in the name (--size overrides it)")
                                     : recognise(raw);
        evidence = !named ? "its content" : given || raw->is_as_named ? "its name" : "its name and length";
        flags = given ? "--size WxH" : "--size WxH or --format";
    }
    if (given ? code : (code = refuse_unread(raw, code)))
        return code;
    const struct pixel_format *format = raw->layout.format;
    bool needs_channels = format == &raw->of_dtype && format->channels > 1;
    note(&raw->reading->out->notes, "read as %" PRIu64 "x%" PRIu64 " %s%s, going by %s (%s overrides that)",
         raw->layout.width, raw->layout.height, format->name,
         !needs_channels         ? ""
         : format->channels == 3 ? " RGB"
                                 : " RGBA",
         evidence, flags);
    return 0;
}

static int read_frames(const struct raw *raw)
{
    struct reading *reading = raw->reading;
    const struct pixel_format *format = raw->layout.format;
    struct image image = {format->dtype, raw->frames, raw->layout.height, raw->layout.width,
                          format->channels};
    struct array_type type = array_of_image(&image);
    size_t row_bytes = image_row_bytes(&image), stride = row_stride(raw, &raw->layout);
    size_t count = array_count(&type), sample_size = dtype_size(format->dtype);
    reading->out->origin.is_image = true;
    reading->out->origin.big_endian = format->big_endian;
    reading->out->origin.bgr = format->bgr;
    if (stride == row_bytes && !format->big_endian && !format->bgr) {
        reading_in_place(reading, &type, reading->options->offset);
        return 0;
    }
    int code = reading_allocate(reading, &type);
    if (code)
        return code;
    copy_strided(reading->canvas, row_bytes, reading->data + reading->options->offset, (ptrdiff_t)stride, 1,
                 image.pages * image.height, row_bytes, 1);
    if (format->big_endian)
        swap_bytes(reading->canvas, reading->canvas, count, sample_size);
    if (format->bgr)
        swap_red_blue(reading->canvas, count / format->channels, format->channels, sample_size);
    return 0;
}

static int read_flat(const struct raw *raw, enum dtype dtype)
{
    struct reading *reading = raw->reading;
    if (reading->options->stride)
        return error_set(reading->err, ERR_BAD_REQUEST, "--stride needs --size WxH");
    if (raw->size % dtype_size(dtype) != 0)
        return error_set(reading->err, ERR_BAD_REQUEST,
                         "%zu bytes are not a whole number of %s samples; check --format and --offset",
                         raw->size, dtype_names[dtype]);
    reading_in_place(reading, &(struct array_type){dtype, 1, {raw->size / dtype_size(dtype)}},
                     reading->options->offset);
    return 0;
}

int read_raw(struct reading *reading)
{
    const struct read_options *options = reading->options;
    if (options->offset > reading->size)
        return error_set(reading->err, ERR_BAD_REQUEST,
                         "--offset is %" PRIu64 ", but the file has only %zu bytes", options->offset,
                         reading->size);
    const char *path = reading->name ? reading->name : "", *slash = strrchr(path, '/');
    struct raw raw = {.reading = reading,
                      .size = reading->size - options->offset,
                      .layout = {NULL, options->width, options->height},
                      .name = slash ? slash + 1 : path};
    raw.named = raw_format_in_name(raw.name);
    int id = options->raw_format ? text_find(text_of(options->raw_format), raw_format_names) : -1;
    if (id >= PIXEL_FORMAT_COUNT && !options->width)
        return read_flat(&raw, id - PIXEL_FORMAT_COUNT);
    if (id >= 0)
        raw.layout.format = format_of_id(&raw, id, 1);
    if (raw.size == 0)
        return bad_file(reading->err, "the file has no samples");
    int code = find_layout(&raw);
    return code ? code : read_frames(&raw);
}

bool raw_holds(const struct array_type *type)
{
    struct image image;
    if (!image_of_array(type, &image))
        return type->rank <= 1;
    for (int id = 0; id < PIXEL_FORMAT_COUNT; id++)
        if (pixel_formats[id].dtype == image.dtype && pixel_formats[id].channels == image.channels)
            return true;
    return false;
}

static size_t bgr_channels(const struct origin *origin, const struct array_type *type)
{
    struct image image;
    return origin->bgr && type->rank > 2 && image_of_array(type, &image) && image.channels >= 3
               ? image.channels
               : 0;
}

bool raw_is_plain(const struct origin *origin, const struct array_type *type)
{
    return !bgr_channels(origin, type) && !(origin->big_endian && dtype_size(type->dtype) > 1);
}

int write_raw(struct writing *writing)
{
    const struct array_type *type = writing->type;
    return write_reordered(writing, array_count(type), type->dtype, writing->origin->big_endian,
                           bgr_channels(writing->origin, type));
}
