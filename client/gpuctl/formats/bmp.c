/* Reads Windows and OS/2 bitmaps. The small libraries that do so lack run lengths and palette indices, and
 * take a truncated file for a whole one. */
#include "client/gpuctl/formats/palette.h"
#include "client/gpuctl/formats/samples.h"

/* Offsets from the file's start. */
enum {
    AT_PIXEL_OFFSET = 10,
    AT_HEADER = 14, /* which starts with its size */
    AT_WIDTH = 18,
    AT_CORE_HEIGHT = 20,
    AT_HEIGHT = 22,
    AT_CORE_BITS = 24,
    AT_BITS = 28,
    AT_COMPRESSION = 30,
    AT_RESOLUTION = 38,
    AT_COLOURS_USED = 46,
    AT_MASKS = 54,
    AT_COLOUR_SPACE = 70,
    AT_PROFILE = 126, /* its offset from the header, and its size */
};

enum { CORE_HEADER = 12, INFO_HEADER = 40, ALPHA_HEADER = 56, OS2_HEADER = 64, V5_HEADER = 124 };
enum compression { PLAIN, RUNS_OF_8, RUNS_OF_4, MASKS, MASKS_WITH_ALPHA = 6 };

struct bmp {
    struct reading *reading;
    size_t header_size, pixel_offset, row_bytes;
    uint64_t width, height;
    unsigned bits;
    enum compression compression;
    bool top_down;
};

bool starts_as_bmp(const uint8_t *data, size_t size)
{
    static const uint8_t header_sizes[] = {CORE_HEADER, INFO_HEADER, 52,       ALPHA_HEADER,
                                           OS2_HEADER,  108,         V5_HEADER};
    return size >= AT_WIDTH && memcmp(data, "BM", 2) == 0 && load_le32(data + AT_HEADER) <= V5_HEADER &&
           memchr(header_sizes, data[AT_HEADER], sizeof header_sizes);
}

static int truncated(const struct bmp *bmp)
{
    return bad_file(bmp->reading->err, "the BMP file is truncated");
}

static int corrupt(const struct bmp *bmp, const char *what)
{
    return bad_file(bmp->reading->err, "the BMP file is corrupt: %s", what);
}

static bool has_runs(const struct bmp *bmp)
{
    return bmp->compression == RUNS_OF_8 || bmp->compression == RUNS_OF_4;
}

static bool is_known_kind(const struct bmp *bmp)
{
    unsigned bits = bmp->bits;
    if (has_runs(bmp))
        return bits == (bmp->compression == RUNS_OF_8 ? 8 : 4);
    if (bmp->compression == PLAIN)
        return bits > 0 && bits <= 32 && (8 % bits == 0 || bits % 8 == 0);
    return (bmp->compression == MASKS || bmp->compression == MASKS_WITH_ALPHA) && (bits == 16 || bits == 32);
}

static int parse_header(struct bmp *bmp)
{
    const uint8_t *data = bmp->reading->data;
    size_t size = bmp->reading->size;
    bmp->header_size = load_le32(data + AT_HEADER);
    bmp->pixel_offset = load_le32(data + AT_PIXEL_OFFSET);
    if (size < AT_HEADER + bmp->header_size || size < bmp->pixel_offset)
        return truncated(bmp);
    bool is_core = bmp->header_size == CORE_HEADER;
    int64_t width = (int32_t)(is_core ? load_le16(data + AT_WIDTH) : load_le32(data + AT_WIDTH));
    int64_t height = (int32_t)(is_core ? load_le16(data + AT_CORE_HEIGHT) : load_le32(data + AT_HEIGHT));
    if (width <= 0 || height == 0 || bmp->pixel_offset < AT_HEADER + bmp->header_size)
        return corrupt(bmp, "its header makes no sense");
    bmp->width = width;
    bmp->height = llabs(height);
    bmp->top_down = height < 0;
    bmp->bits = load_le16(data + (is_core ? AT_CORE_BITS : AT_BITS));
    bmp->compression = is_core ? PLAIN : load_le32(data + AT_COMPRESSION);
    if (!is_known_kind(bmp))
        return bad_file(
            bmp->reading->err,
            "the BMP file has %u bits a pixel and compression %u, which cannot be read; convert it to PNG",
            bmp->bits, bmp->compression);
    bmp->row_bytes = (bmp->width * bmp->bits + 31) / 32 * 4;
    /* The last row may lack its padding. */
    size_t needed = (bmp->height - 1) * bmp->row_bytes + (bmp->width * bmp->bits + 7) / 8;
    return has_runs(bmp) || needed <= size - bmp->pixel_offset ? 0 : truncated(bmp);
}

static int read_metadata(const struct bmp *bmp)
{
    struct reading *reading = bmp->reading;
    const uint8_t *data = reading->data;
    if (bmp->header_size >= INFO_HEADER)
        metadata_set_resolution(
            &reading->out->origin.metadata,
            (struct resolution){load_le32(data + AT_RESOLUTION), load_le32(data + AT_RESOLUTION + 4), 1});
    if (bmp->header_size < V5_HEADER || memcmp(data + AT_COLOUR_SPACE, "DEBM", 4) != 0)
        return 0;
    size_t offset = (size_t)AT_HEADER + load_le32(data + AT_PROFILE), size = load_le32(data + AT_PROFILE + 4);
    return offset + size <= reading->size ? reading_keep_profile(reading, data + offset, size)
                                          : truncated(bmp);
}

/* Where the file's `row` goes on a canvas of `channels`. */
static uint8_t *canvas_row(const struct bmp *bmp, size_t row, size_t channels)
{
    return (uint8_t *)bmp->reading->canvas +
           (bmp->top_down ? row : bmp->height - 1 - row) * bmp->width * channels;
}

static const uint8_t *file_row(const struct bmp *bmp, size_t row)
{
    return bmp->reading->data + bmp->pixel_offset + row * bmp->row_bytes;
}

static uint8_t index_at(const uint8_t *packed, size_t x, unsigned bits)
{
    return packed[x * bits / 8] >> (8 - bits - x * bits % 8) & ((1U << bits) - 1);
}

/* Pairs of a count and a byte to repeat. A count of 0 escapes, to one of these or to a number of literals. */
enum { END_OF_ROW, END_OF_PICTURE, SKIP };

static int read_runs(const struct bmp *bmp)
{
    const uint8_t *at = file_row(bmp, 0), *end = bmp->reading->data + bmp->reading->size;
    memset(bmp->reading->canvas, 0, bmp->height * bmp->width);
    for (size_t x = 0, y = 0; y < bmp->height;) {
        if (end - at < 2)
            return y + 1 == bmp->height && x >= bmp->width ? 0 : truncated(bmp);
        unsigned repeats = at[0], code = at[1];
        const uint8_t *literals = at + 2;
        size_t size = repeats || code < SKIP ? 0 : code == SKIP ? 2 : (code * bmp->bits + 15) / 16 * 2;
        if (size > (size_t)(end - literals))
            return truncated(bmp);
        if (repeats || code > SKIP) {
            uint8_t *row = canvas_row(bmp, y, 1);
            for (unsigned i = 0; i < (repeats ? repeats : code) && x < bmp->width; i++)
                row[x++] = repeats ? index_at(at + 1, i % (8 / bmp->bits), bmp->bits)
                                   : index_at(literals, i, bmp->bits);
        } else if (code == END_OF_PICTURE) {
            break;
        } else {
            x = code == SKIP ? x + literals[0] : 0;
            y += code == SKIP ? literals[1] : 1;
        }
        at = literals + size;
    }
    return 0;
}

static int read_indexed(const struct bmp *bmp)
{
    struct reading *reading = bmp->reading;
    bool is_core = bmp->header_size == CORE_HEADER;
    size_t start = AT_HEADER + bmp->header_size, entry_size = is_core ? 3 : 4;
    size_t used = is_core ? 0 : load_le32(reading->data + AT_COLOURS_USED), most = 1U << bmp->bits;
    size_t count = used > 0 && used < most ? used : most, present = (bmp->pixel_offset - start) / entry_size;
    struct palette palette = {.count = count < present ? count : present};
    if (palette.count == 0)
        return corrupt(bmp, "its palette is missing");
    for (size_t i = 0; i < palette.count; i++)
        for (size_t k = 0; k < 3; k++)
            palette.colours[i][k] = reading->data[start + i * entry_size + 2 - k];
    int code = palette_allocate(reading, &palette, bmp->height, bmp->width);
    if (code || (has_runs(bmp) && (code = read_runs(bmp))))
        return code;
    for (size_t y = 0; y < bmp->height && !has_runs(bmp); y++) {
        uint8_t *row = canvas_row(bmp, y, 1);
        for (size_t x = 0; x < bmp->width; x++)
            row[x] = index_at(file_row(bmp, y), x, bmp->bits);
    }
    palette_apply(reading, &palette);
    return 0;
}

/* Fills the masks of red, green, blue and alpha, and returns how many there are. */
static size_t find_masks(const struct bmp *bmp, uint32_t masks[4])
{
    unsigned width = bmp->bits == 16 ? 5 : 8;
    size_t count = bmp->compression == MASKS_WITH_ALPHA ||
                           (bmp->compression == MASKS && bmp->header_size >= ALPHA_HEADER)
                       ? 4
                       : 3;
    if (bmp->compression != PLAIN && bmp->pixel_offset < AT_MASKS + 4 * count)
        return 0;
    for (size_t k = 0; k < count; k++)
        masks[k] = bmp->compression == PLAIN ? ((1U << width) - 1) << width * (2 - k)
                                             : load_le32(bmp->reading->data + AT_MASKS + 4 * k);
    return count == 4 && masks[3] == 0 ? 3 : count;
}

/* Scales the masked bits of each pixel to 8, `step` bytes apart. */
static void read_channel(const struct bmp *bmp, uint8_t *to, size_t step, const uint8_t *row, uint32_t mask)
{
    size_t pixel_size = bmp->bits / 8;
    int shift = mask ? __builtin_ctz(mask) : 0;
    uint64_t top = mask ? mask >> shift : 1;
    if (top == UINT8_MAX && shift % 8 == 0 && shift < (int)bmp->bits) {
        for (size_t x = 0; x < bmp->width; x++)
            to[x * step] = row[x * pixel_size + shift / 8];
        return;
    }
    for (size_t x = 0; x < bmp->width; x++) {
        uint32_t pixel = pixel_size == 2 ? load_le16(row + 2 * x) : load_le32(row + 4 * x);
        to[x * step] = ((uint64_t)((pixel & mask) >> shift) * UINT8_MAX + top / 2) / top;
    }
}

/* Without masks the fourth byte is spare, but some programs keep alpha there. */
static bool uses_spare_byte(const struct bmp *bmp)
{
    const uint8_t *pixels = file_row(bmp, 0);
    for (size_t i = 0; bmp->compression == PLAIN && bmp->bits == 32 && i < bmp->height * bmp->width; i++)
        if (pixels[4 * i + 3] != pixels[3] || pixels[3] % UINT8_MAX != 0)
            return true;
    return false;
}

static int read_colours(const struct bmp *bmp)
{
    uint32_t masks[4];
    struct image image = {DTYPE_U8, 1, bmp->height, bmp->width, find_masks(bmp, masks)};
    if (image.channels == 0)
        return corrupt(bmp, "its colour masks are missing");
    int code = reading_check_pixels(bmp->reading, &image);
    if (code || (code = reading_allocate_image(bmp->reading, &image, 1)))
        return code;
    for (size_t y = 0; y < bmp->height; y++)
        for (size_t k = 0; k < image.channels; k++)
            read_channel(bmp, canvas_row(bmp, y, image.channels) + k, image.channels, file_row(bmp, y),
                         masks[k]);
    if (uses_spare_byte(bmp))
        note(&bmp->reading->out->notes,
             "each pixel's fourth byte ignored, as the file does not say that it is alpha");
    return 0;
}

int read_bmp(struct reading *reading)
{
    struct bmp bmp = {.reading = reading};
    int code = parse_header(&bmp);
    if (code || (code = read_metadata(&bmp)))
        return code;
    return bmp.bits <= 8 ? read_indexed(&bmp) : read_colours(&bmp);
}
