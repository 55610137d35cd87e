/* JPEG, through the TurboJPEG calls that its versions 2 and 3 share. */
#include "client/gpuctl/formats/exif.h"
#include "client/gpuctl/formats/samples.h"

#include <turbojpeg.h>

enum marker {
    MARKER_SOF0 = 0xc0,
    MARKER_DHT = 0xc4,
    MARKER_JPG = 0xc8, /* the frames above it are arithmetic-coded */
    MARKER_DAC = 0xcc,
    MARKER_SOF15 = 0xcf,
    MARKER_RST0 = 0xd0,
    MARKER_EOI = 0xd9,
    MARKER_SOS = 0xda,
    MARKER_APP1 = 0xe1,
    MARKER_APP2 = 0xe2,
};

/* A profile is cut into segments, each with this tag, its number from 1, and the count. */
static const char profile_tag[] = "ICC_PROFILE";
enum { PROFILE_PREFIX = sizeof profile_tag + 2, PROFILE_PIECE = UINT16_MAX - 2 - PROFILE_PREFIX };

struct headers {
    struct image image;
    int precision, orientation;
    bool arithmetic;
    size_t scan_offset;
    struct text profile[UINT8_MAX + 1];
    int profile_pieces;
};

static void parse_segment(struct headers *headers, int marker, const uint8_t *data, size_t size)
{
    if (marker >= MARKER_SOF0 && marker <= MARKER_SOF15 && marker != MARKER_DHT && marker != MARKER_JPG &&
        marker != MARKER_DAC && size >= 6 && !headers->precision) {
        headers->precision = data[0];
        headers->image = (struct image){DTYPE_U8, 1, load_be16(data + 1), load_be16(data + 3), data[5]};
        headers->arithmetic = marker > MARKER_JPG;
    } else if (marker == MARKER_APP1 && size > 6 && memcmp(data, "Exif", 5) == 0 && !headers->orientation) {
        headers->orientation = exif_orientation(data, size);
    } else if (marker == MARKER_APP2 && size > PROFILE_PREFIX &&
               memcmp(data, profile_tag, sizeof profile_tag) == 0) {
        headers->profile[data[sizeof profile_tag]] =
            (struct text){(const char *)data + PROFILE_PREFIX, size - PROFILE_PREFIX};
        headers->profile_pieces = data[sizeof profile_tag + 1];
    }
}

/* Walks the segments before the first scan, for what TurboJPEG does not tell. */
static int parse_headers(const struct reading *reading, struct headers *headers)
{
    const uint8_t *data = reading->data;
    for (size_t at = 2; at + 4 <= reading->size;) {
        int marker = data[at + 1];
        if (data[at] != 0xff || marker == 0xff || marker <= 1 ||
            (marker >= MARKER_RST0 && marker <= MARKER_EOI)) {
            at++; /* padding, or a marker with no segment */
            continue;
        }
        size_t length = load_be16(data + at + 2);
        if (length > reading->size - at - 2)
            break;
        if (marker == MARKER_SOS) {
            headers->scan_offset = at;
            return 0;
        }
        if (length >= 2)
            parse_segment(headers, marker, data + at + 4, length - 2);
        at += 2 + length;
    }
    return bad_file(reading->err, "the JPEG file is truncated in its headers");
}

static int check_headers(struct reading *reading, const struct headers *headers)
{
    const struct image *image = &headers->image;
    if (image->width == 0 || image->height == 0)
        return bad_file(reading->err, "the JPEG file is corrupt: it gives no size");
    if (headers->precision != 8 || image->channels == 0 || image->channels == 2 || image->channels > 4)
        return bad_file(reading->err,
                        "the JPEG file has %" PRIu64 " channels of %d bits; 1, 3 or 4 of 8 bits can be read",
                        image->channels, headers->precision);
    int code = reading_check_pixels(reading, image);
    if (code)
        return code;
    /* A Huffman code spends at least a bit on each block of 64 pixels. */
    size_t scan_bytes = reading->size - headers->scan_offset;
    if (!headers->arithmetic && image->width * image->height / 64 / 8 > scan_bytes)
        return too_few_bytes(reading->err, FORMAT_JPEG, scan_bytes, image);
    return 0;
}

/* Some cameras write files that draw a warning yet decode whole. */
static bool is_harmless(const char *warning)
{
    enum { MOST_PADDING = 8 };
    static const char padding[] = " extraneous bytes before marker 0x";
    const char *padded = strstr(warning, padding), *count = strchr(warning, ':');
    if (!padded || !count)
        return strstr(warning, "Invalid SOS parameters") || strstr(warning, "unknown JFIF revision");
    long marker = strtol(padded + strlen(padding), NULL, 16);
    bool after_samples = marker >= MARKER_RST0 && marker <= MARKER_EOI;
    return !after_samples || (marker == MARKER_EOI && strtol(count + 1, NULL, 10) <= MOST_PADDING);
}

static int decompress(struct reading *reading, const struct headers *headers, uint8_t *pixels)
{
    const struct image *image = &headers->image;
    int pixel_format = image->channels == 1 ? TJPF_GRAY : image->channels == 3 ? TJPF_RGB : TJPF_CMYK;
    bool has_end = false;
    int code = 0;
    for (int strict = TJFLAG_STOPONWARNING;; strict = 0) {
        tjhandle codec = tjInitDecompress();
        if (!codec)
            return out_of_memory(reading->err);
        bool again = false;
        if (tjDecompress2(codec, reading->data, reading->size, pixels, (int)image->width, 0,
                          (int)image->height, pixel_format, TJFLAG_LIMITSCANS | strict) != 0) {
            bool is_warning = tjGetErrorCode(codec) == TJERR_WARNING;
            const char *message = tjGetErrorStr2(codec);
            /* Only the first warning is reported, so a harmless one could hide a truncation. */
            has_end = has_end || memmem(reading->data + headers->scan_offset,
                                        reading->size - headers->scan_offset, "\xff\xd9", 2);
            if (!has_end)
                code = bad_file(reading->err, "the JPEG file is truncated");
            else if (!is_warning || !is_harmless(message))
                code = bad_file(reading->err, "the JPEG file is corrupt: %s", message);
            else if (!(again = strict))
                note(&reading->out->notes, "decoded despite a warning (%s)", message);
        }
        tjDestroy(codec);
        if (!again)
            return code;
    }
}

/* JPEG files store inks inverted, as Photoshop does: 255 is none. */
static int decompress_cmyk(struct reading *reading, const struct headers *headers, uint8_t *rgb)
{
    size_t pixels = headers->image.width * headers->image.height;
    uint8_t *inks = allocate_bulk(pixels * 4);
    int code = inks ? decompress(reading, headers, inks) : out_of_memory(reading->err);
    for (size_t i = 0; i < pixels && code == 0; i++)
        for (size_t k = 0; k < 3; k++)
            rgb[3 * i + k] = through_inks(inks[4 * i + k], inks[4 * i + 3], UINT8_MAX);
    free(inks);
    note(&reading->out->notes, CMYK_NOTE);
    return code;
}

static int keep_profile(struct reading *reading, const struct headers *headers)
{
    for (int i = 1; i <= headers->profile_pieces; i++) {
        if (headers->profile[i].size == 0) {
            note(&reading->out->notes, "an incomplete colour profile ignored");
            return 0;
        }
    }
    int code = 0;
    for (int i = 1; i <= headers->profile_pieces && code == 0; i++)
        code = reading_keep_profile(reading, headers->profile[i].data, headers->profile[i].size);
    return code;
}

int read_jpeg(struct reading *reading)
{
    struct headers headers = {0};
    int code = parse_headers(reading, &headers);
    if (code || (code = check_headers(reading, &headers)) || (code = keep_profile(reading, &headers)))
        return code;
    struct image image = headers.image;
    bool cmyk = image.channels == 4;
    image.channels -= cmyk;
    if ((code = reading_allocate_image(reading, &image, headers.orientation)))
        return code;
    return (cmyk ? decompress_cmyk : decompress)(reading, &headers, reading->canvas);
}

static int write_profile(struct writing *writing)
{
    size_t pieces = (writing->profile_size + PROFILE_PIECE - 1) / PROFILE_PIECE;
    if (pieces > UINT8_MAX) {
        note(writing->notes, "colour profile dropped, as it is too large for JPEG");
        return 0;
    }
    int code = 0;
    for (size_t i = 0; i < pieces && code == 0; i++) {
        size_t size = i + 1 < pieces ? PROFILE_PIECE : writing->profile_size - i * PROFILE_PIECE;
        size_t length = 2 + PROFILE_PREFIX + size;
        uint8_t head[4 + PROFILE_PREFIX] = {0xff, MARKER_APP2, length >> 8, length & 0xff};
        memcpy(head + 4, profile_tag, sizeof profile_tag);
        head[sizeof head - 2] = i + 1;
        head[sizeof head - 1] = pieces;
        if ((code = write_bytes(writing, head, sizeof head)) == 0)
            code = write_bytes(writing, writing->profile + i * PROFILE_PIECE, size);
    }
    return code;
}

int write_jpeg(struct writing *writing)
{
    const struct image *image = &writing->image;
    int quality = writing->options->quality ? writing->options->quality : DEFAULT_QUALITY;
    bool grey = image->channels == 1;
    int sampling = grey ? TJSAMP_GRAY : quality > DEFAULT_QUALITY ? TJSAMP_444 : TJSAMP_420;
    /* Room for the worst case costs only the pages that get used, and saves growing the buffer. */
    unsigned long size = tjBufSize((int)image->width, (int)image->height, sampling);
    uint8_t *file = malloc(size);
    tjhandle codec = tjInitCompress();
    int code = file && codec ? 0 : out_of_memory(writing->err);
    if (code == 0 && tjCompress2(codec, writing->samples, (int)image->width, 0, (int)image->height,
                                 grey ? TJPF_GRAY : TJPF_RGB, &file, &size, sampling, quality,
                                 TJFLAG_ACCURATEDCT | TJFLAG_NOREALLOC) != 0)
        code = error_set(writing->err, ERR_INTERNAL, "cannot encode the JPEG: %s", tjGetErrorStr2(codec));
    if (code == 0) {
        size_t jfif_end = 4 + load_be16(file + 4); /* the profile follows that segment */
        if ((code = write_bytes(writing, file, jfif_end)) == 0 && (code = write_profile(writing)) == 0)
            code = write_bytes(writing, file + jfif_end, size - jfif_end);
    }
    if (codec)
        tjDestroy(codec);
    free(file);
    return code;
}
