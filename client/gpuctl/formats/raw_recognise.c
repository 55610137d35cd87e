/* Finds the layout of a raw picture from its content, in two steps that ignore which sizes are common. The
 * pixel is the smallest whose samples behave alike from one pixel to the next. The width is the one, of all
 * that divide the length, that puts the most similar pixels above each other. Only then must the answer be a
 * common size, which a wrong one rarely is. A few dozen patches of the file are read, however large it is. */
#include "client/gpuctl/formats/raw.h"
#include "client/gpuctl/formats/samples.h"

#include <math.h>

/* Each also counts turned on its side. */
static const uint16_t common_sizes[][2] = {
    {160, 120},   {176, 144},   {320, 180},   {320, 200},   {320, 240},   {352, 240},   {352, 288},
    {400, 300},   {426, 240},   {480, 270},   {480, 272},   {480, 320},   {480, 360},   {512, 384},
    {512, 424},   {640, 360},   {640, 400},   {640, 480},   {640, 512},   {704, 480},   {704, 576},
    {720, 480},   {720, 540},   {720, 576},   {752, 480},   {768, 512},   {768, 576},   {800, 480},
    {800, 600},   {848, 480},   {854, 480},   {960, 540},   {960, 720},   {1024, 576},  {1024, 600},
    {1024, 768},  {1152, 864},  {1280, 720},  {1280, 768},  {1280, 800},  {1280, 960},  {1280, 1024},
    {1360, 768},  {1366, 768},  {1392, 1040}, {1400, 1050}, {1440, 900},  {1440, 1080}, {1456, 1088},
    {1536, 1024}, {1600, 900},  {1600, 1200}, {1640, 1232}, {1680, 1050}, {1920, 1080}, {1920, 1088},
    {1920, 1200}, {1920, 1280}, {1920, 1440}, {2048, 1080}, {2048, 1088}, {2048, 1152}, {2048, 1536},
    {2304, 1296}, {2448, 2048}, {2560, 1080}, {2560, 1440}, {2560, 1600}, {2560, 1920}, {2560, 2160},
    {2592, 1944}, {2688, 1520}, {2880, 1800}, {3000, 2000}, {3072, 2048}, {3200, 1800}, {3264, 2448},
    {3280, 2464}, {3440, 1440}, {3840, 2160}, {3840, 2400}, {4000, 3000}, {4032, 3024}, {4056, 3040},
    {4096, 2160}, {4096, 3072}, {4608, 2592}, {4608, 3456}, {5120, 2880}, {5184, 3456}, {5472, 3648},
    {6000, 4000}, {7680, 4320}, {8192, 4320},
};

enum {
    PATCHES = 48,
    PERIOD = 12,            /* bytes: a multiple of every pixel's size */
    LONG_RUN = 40 * PERIOD, /* bytes of a patch */
    SHORT_RUN = 8 * PERIOD, /* enough to rule out most widths */
    SHORTEST_SIDE = 16,
    LONGEST_ASPECT = 16,
    SHEAR = 4, /* pixels to either side of a width, where the rows must match worse */
};

#define GOLDEN_STEP 0.6180339887498949
#define UNEVEN 1.3 /* factors by which samples in the same role may differ */
#define VERY_UNEVEN 2.5
#define CLEARLY 0.9      /* a difference this much smaller is clearly better */
#define PICTURE_LIKE 0.6 /* neighbours' differences over those of distant pixels, at most */

struct picture {
    const uint8_t *data;
    size_t size;
    const struct pixel_format *format;
    float cap; /* on each difference, unless 0 */
};

static inline float at_most(float value, float cap)
{
    return value < cap ? value : cap;
}

/* Adds the differences between two runs' samples to `sums`, which has a place for each in a short run. */
static void add_differences(const struct picture *picture, const uint8_t *a, const uint8_t *b,
                            float *restrict sums)
{
    const struct pixel_format *format = picture->format;
    float cap = picture->cap > 0 ? picture->cap : INFINITY;
    if (format->dtype == DTYPE_U8) {
        for (size_t i = 0; i < SHORT_RUN; i++)
            sums[i] += at_most((float)abs(a[i] - b[i]), cap);
    } else if (format->dtype == DTYPE_U16) {
        int first = format->big_endian ? 256 : 1, second = format->big_endian ? 1 : 256;
        for (size_t i = 0; i < SHORT_RUN / 2; i++)
            sums[i] += at_most(
                (float)abs((a[2 * i] - b[2 * i]) * first + (a[2 * i + 1] - b[2 * i + 1]) * second), cap);
    } else {
        for (size_t i = 0; i < SHORT_RUN / sizeof(float); i++) {
            double step = fabs(sample_value(a, i, DTYPE_F32) - sample_value(b, i, DTYPE_F32));
            sums[i] += step < 1e30 ? (float)step : 0;
        }
    }
}

/* Patches are spread by the golden ratio, so that they fall in step with no row length. */
static size_t patch_start(const struct picture *picture, int patch)
{
    double turns = (patch + 1) * GOLDEN_STEP;
    return (size_t)((turns - floor(turns)) * (double)picture->size) / PERIOD * PERIOD;
}

/* Sums the differences between samples `lag` bytes apart, by their place in the period. The file wraps round.
 */
static double differences(const struct picture *picture, size_t lag, size_t run, double by_place[PERIOD])
{
    size_t step = dtype_size(picture->format->dtype);
    float sums[SHORT_RUN] = {0};
    for (int patch = 0; patch < PATCHES; patch++) {
        size_t first = patch_start(picture, patch), second = (first + lag) % picture->size;
        for (size_t i = 0; i < run && first + run <= picture->size && second + run <= picture->size;
             i += SHORT_RUN)
            add_differences(picture, picture->data + first + i, picture->data + second + i, sums);
    }
    double total = 0;
    memset(by_place, 0, PERIOD * sizeof *by_place);
    for (size_t i = 0; i < SHORT_RUN / step; i++) {
        by_place[i * step % PERIOD] += sums[i];
        total += sums[i];
    }
    return total;
}

static double difference(const struct picture *picture, size_t pixels_apart, size_t run)
{
    double by_place[PERIOD];
    return differences(picture, pixels_apart * pixel_size(picture->format), run, by_place);
}

/* How a difference compares with that of unrelated pixels. Those lie at the next two patches, whose pages are
 * touched anyway. 1 for a blank picture, as for noise. */
static double roughness(const struct picture *picture, size_t pixels_apart)
{
    double pixels = (double)picture->size / (double)pixel_size(picture->format);
    double distant = difference(picture, (size_t)(pixels * GOLDEN_STEP), LONG_RUN) +
                     difference(picture, (size_t)(pixels * (2 * GOLDEN_STEP - 1)), LONG_RUN);
    return distant > 0 ? 2 * difference(picture, pixels_apart, LONG_RUN) / distant : 1;
}

/* Whether places a pixel apart differ alike at this lag. Enlarging and block codecs leave patterns of two and
 * four pixels but hardly of three, so places four bytes apart are held to more. */
static bool repeats_by_pixel(const struct picture *picture, size_t lag)
{
    size_t pixel = pixel_size(picture->format);
    double by_place[PERIOD];
    /* An edge, above all where rows join, can fall on the same place every time and must not outweigh the
     * rest. */
    struct picture capped = *picture;
    size_t samples = PATCHES * LONG_RUN / dtype_size(picture->format->dtype);
    capped.cap = (float)(4 * differences(picture, lag, LONG_RUN, by_place) / (double)samples);
    double slack = differences(&capped, lag, LONG_RUN, by_place) / PERIOD / 20;
    for (size_t place = 0; place < PERIOD; place++) {
        if (by_place[place] > VERY_UNEVEN * by_place[(place + pixel) % PERIOD] + slack ||
            (pixel % 3 != 0 && by_place[place] > UNEVEN * by_place[(place + 4) % PERIOD] + slack))
            return false;
    }
    return true;
}

static bool pixel_fits(const struct picture *picture)
{
    size_t step = dtype_size(picture->format->dtype), pixel = pixel_size(picture->format);
    if (picture->size % pixel != 0 || !repeats_by_pixel(picture, step) || !repeats_by_pixel(picture, PERIOD))
        return false;
    double by_place[PERIOD], next_pixel = differences(picture, pixel, LONG_RUN, by_place);
    for (size_t lag = pixel + step; lag <= PERIOD / 2; lag += step)
        if (differences(picture, lag, LONG_RUN, by_place) < CLEARLY * next_pixel)
            return false;
    return true;
}

/* Other data seldom keeps to the few exponents that measurements have. */
static bool holds_floats(const struct picture *picture)
{
    size_t ordinary = 0, odd = 0;
    for (int patch = 0; patch < PATCHES && picture->size % sizeof(float) == 0; patch++) {
        size_t start = patch_start(picture, patch);
        for (size_t at = start; at < start + SHORT_RUN && at < picture->size; at += sizeof(float)) {
            double magnitude = fabs(sample_value(picture->data + at, 0, DTYPE_F32));
            if (magnitude > 1e-6 && magnitude < 1e6)
                ordinary++;
            else if (magnitude != 0)
                odd++;
        }
    }
    return ordinary > 50 * odd;
}

static const struct pixel_format *recognise_pixel(struct picture picture)
{
    static const enum pixel_format_id by_size[] = {GRAY8, GRAY16LE, RGB24, RGBA, RGB48LE};
    for (size_t i = 0; i < sizeof by_size / sizeof *by_size; i++) {
        picture.format = &pixel_formats[by_size[i]];
        if (by_size[i] == RGBA && holds_floats(&picture))
            return &pixel_formats[GRAYF32LE];
        if (by_size[i] == GRAY16LE && picture.size % 2 == 0) {
            struct picture swapped = {
                .data = picture.data, .size = picture.size, .format = &pixel_formats[GRAY16BE]};
            if (roughness(&swapped, 1) < CLEARLY * roughness(&picture, 1))
                picture = swapped;
        }
        if (pixel_fits(&picture))
            return picture.format;
    }
    return NULL;
}

/* At the true width, and its multiples, rows match better than they do shifted sideways. */
static bool rows_line_up(const struct picture *picture, size_t width, double at_width)
{
    double before = difference(picture, width - SHEAR, LONG_RUN),
           after = difference(picture, width + SHEAR, LONG_RUN);
    return at_width < before && at_width < after && at_width < CLEARLY * (before + after) / 2;
}

static bool is_plausible_width(size_t width, size_t pixels)
{
    size_t height = pixels / width;
    return pixels % width == 0 && height >= SHORTEST_SIDE && width / LONGEST_ASPECT <= height;
}

/* 0 if no width lines the rows up. `clear` tells whether the next best is well behind. */
static size_t recognise_width(const struct picture *picture, bool *clear)
{
    size_t pixels = picture->size / pixel_size(picture->format), best = 0;
    size_t widest = (size_t)sqrt((double)pixels * (LONGEST_ASPECT + 1));
    double least_glance = INFINITY, least = INFINITY, next_least = INFINITY;
    /* Downwards, so that the true width is met early and a glance dismisses the many below it. */
    for (size_t width = widest; width >= SHORTEST_SIDE; width--) {
        if (!is_plausible_width(width, pixels))
            continue;
        double glance = difference(picture, width, SHORT_RUN);
        if (glance > 1.5 * least_glance)
            continue;
        double at_width = difference(picture, width, LONG_RUN);
        if (at_width >= next_least || !rows_line_up(picture, width, at_width))
            continue;
        next_least = fmax(at_width, least);
        if (at_width < least) {
            least = at_width;
            least_glance = glance;
            best = width;
        }
    }
    *clear = least < 0.97 * next_least;
    return best;
}

static bool is_common(const struct frame_layout *layout)
{
    for (size_t i = 0; i < sizeof common_sizes / sizeof *common_sizes; i++)
        for (int turned = 0; turned < 2; turned++)
            if (common_sizes[i][turned] == layout->width && common_sizes[i][!turned] == layout->height)
                return true;
    return layout->width == layout->height;
}

struct ranking {
    struct frame_layout *layouts;
    double scores[MAX_RAW_CHOICES];
    int count;
};

static void rank(struct ranking *ranking, struct frame_layout layout, double score)
{
    for (int i = 0; i < ranking->count; i++)
        if (ranking->layouts[i].format == layout.format && ranking->layouts[i].width == layout.width)
            return;
    int at = ranking->count < MAX_RAW_CHOICES ? ranking->count++ : MAX_RAW_CHOICES;
    for (; at > 0 && ranking->scores[at - 1] > score; at--) {
        if (at < MAX_RAW_CHOICES) {
            ranking->layouts[at] = ranking->layouts[at - 1];
            ranking->scores[at] = ranking->scores[at - 1];
        }
    }
    if (at < MAX_RAW_CHOICES) {
        ranking->layouts[at] = layout;
        ranking->scores[at] = score;
    }
}

static void rank_if_it_fits(struct ranking *ranking, const struct picture *picture, size_t width,
                            size_t height)
{
    if (width * height * pixel_size(picture->format) == picture->size)
        rank(ranking, (struct frame_layout){picture->format, width, height},
             roughness(picture, width) + roughness(picture, 1));
}

static void rank_common_sizes(struct ranking *ranking, const struct picture *picture)
{
    for (size_t i = 0; i < sizeof common_sizes / sizeof *common_sizes; i++)
        for (int turned = 0; turned < 2; turned++)
            rank_if_it_fits(ranking, picture, common_sizes[i][turned], common_sizes[i][!turned]);
    size_t side = (size_t)sqrt((double)picture->size / (double)pixel_size(picture->format));
    rank_if_it_fits(ranking, picture, side, side);
}

bool raw_recognise(const uint8_t *data, size_t size, const struct pixel_format *format,
                   struct frame_layout layouts[MAX_RAW_CHOICES], int *count)
{
    struct ranking ranking = {.layouts = layouts};
    struct picture picture = {.data = data, .size = size, .format = format};
    if (!format)
        picture.format = recognise_pixel(picture);
    bool clear = false;
    size_t width =
        picture.format && size % pixel_size(picture.format) == 0 ? recognise_width(&picture, &clear) : 0;
    if (width > 0 && roughness(&picture, width) < PICTURE_LIKE) {
        rank(&ranking,
             (struct frame_layout){picture.format, width, size / pixel_size(picture.format) / width}, -1);
        *count = 1;
        if (clear && is_common(&layouts[0]) && (format || picture.format->assumed))
            return true;
    }
    for (int id = 0; id < PIXEL_FORMAT_COUNT; id++) {
        picture.format = &pixel_formats[id];
        if (format ? picture.format == format : picture.format->assumed)
            rank_common_sizes(&ranking, &picture);
    }
    *count = ranking.count;
    return false;
}
