/* The CPU's blur of an image. A task takes a tile of the image a row at a time: it sums the columns into a
 * line, fills the line's margins by the border, sums along the line and divides. Its lines live on the stack.
 */
#include "kernels/blur/blur.h"
#include "kernels/blur/cpu_loops.h"
#include "kernels/runtime/workers.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_TAPS = 2 * BLUR_MAX_RADIUS + 1,
    MAX_LINE = 4 * BLUR_MAX_RADIUS * IMAGE_MAX_CHANNELS, /* samples: a strip, and margins as wide together */
    MIN_STRIP = 4096, /* samples: long enough to stream, with lines that stay in the cache */
    TASK_SAMPLES = 1 << 17,
    DIRECT_BOX_TAPS = 12, /* up to here a box is summed like a Gaussian */
    RADIX = 4,            /* of the partial sums of a wider one */
    MAX_LEVELS = 4,
};

struct blur {
    const struct image_blur *plan;
    const struct blur_loops *loops;
    const char *in;
    char *out;
    size_t pixel_bytes, pixel_sum_bytes;
    int radius_y;
    double scale_x; /* of the weights along a row */
    int64_t strip_width, strips, band_height, bands;
    double weights[BLUR_MAX_RADIUS + 1];
    double half_totals[BLUR_MAX_RADIUS + 1];
};

/* Columns of the image that lie side by side in a tile's line, from `place` on. In pixels. */
struct segment {
    int64_t place, column, width;
};

struct tile {
    const struct blur *blur;
    int64_t first_row; /* of its image, in the batch */
    int64_t left, width, top;
    struct segment segments[3];
    int segment_count;
    int64_t shared_until; /* the row before which `shared` holds */
    struct term terms[MAX_TAPS];
    int term_count;
    /* Of any type of sum. */
    _Alignas(64) double shared[MAX_LINE], levels[MAX_LEVELS][MAX_LINE];
    _Alignas(64) double sums[MAX_LINE / 2 + LINE_SLACK], line[MAX_LINE + LINE_SLACK];
};

static char *pixel_at(const struct tile *tile, void *line, int64_t place)
{
    return (char *)line + place * tile->blur->pixel_sum_bytes;
}

/* The weight that a window centred on `at` is divided by. */
static double window_total(const struct blur *blur, int radius, int64_t at, int64_t length)
{
    if (blur->plan->border != BORDER_INSIDE)
        return 2 * blur->half_totals[radius];
    return blur->half_totals[MIN(radius, at)] + blur->half_totals[MIN(radius, length - 1 - at)];
}

/* What the weights down the columns are multiplied by, for the windows of row `y`. */
static double scale_y(const struct blur *blur, int64_t y)
{
    return blur->loops->fixed_point ? 1 / window_total(blur, blur->radius_y, y, blur->plan->image.height) : 1;
}

static void add_row(struct tile *tile, int64_t y, double weight)
{
    const struct blur *blur = tile->blur;
    const struct image_blur *plan = blur->plan;
    int64_t row = border_source(plan->border, y, plan->image.height);
    if (row >= 0)
        tile->terms[tile->term_count++] =
            (struct term){blur->in + (tile->first_row + row) * plan->image.width * blur->pixel_bytes,
                          weight * plan->prescale};
}

static void add_rows(struct tile *tile, int64_t from, int64_t to)
{
    for (int64_t y = from; y < to; y++)
        add_row(tile, y, 1);
}

/* Sets `line` to `base` plus the rows added since the last call. */
static void combine_rows(struct tile *tile, double *line, double *base)
{
    int channels = tile->blur->plan->image.channels;
    for (const struct segment *part = tile->segments; part < tile->segments + tile->segment_count; part++)
        tile->blur->loops->combine_samples(pixel_at(tile, line, part->place),
                                           base ? pixel_at(tile, base, part->place) : NULL, tile->terms,
                                           tile->term_count, part->column * channels, part->width * channels);
    tile->term_count = 0;
}

/* The same where the rows are one that enters the tile's own line and one that leaves it. */
static void slide_rows(struct tile *tile)
{
    const struct blur *blur = tile->blur;
    const char *entering = tile->terms[0].line, *leaving = tile->terms[1].line;
    for (const struct segment *part = tile->segments; part < tile->segments + tile->segment_count; part++)
        blur->loops->slide_down(
            pixel_at(tile, tile->line, part->place), entering + part->column * blur->pixel_bytes,
            leaving + part->column * blur->pixel_bytes, part->width * blur->plan->image.channels);
    tile->term_count = 0;
}

static int group_rows(const struct blur *blur)
{
    return (int)sqrt(2 * blur->radius_y + 1);
}

static void sum_columns(struct tile *tile, int64_t y)
{
    const struct blur *blur = tile->blur;
    int radius = blur->radius_y, taps = 2 * radius + 1;
    bool box = blur->plan->falloff == 0, is_float = dtype_is_float(blur->plan->image.dtype);
    if (box && !is_float && y > tile->top) {
        add_row(tile, y + radius, 1);
        add_row(tile, y - radius - 1, -1);
        if (blur->loops->slide_down && tile->term_count == 2)
            slide_rows(tile);
        else
            combine_rows(tile, tile->line, tile->line);
    } else if (box && is_float && taps > DIRECT_BOX_TAPS) {
        /* Floats never subtract. Instead a group of rows shares the sum that all their windows hold. */
        int group = group_rows(blur);
        if (y >= tile->shared_until) {
            tile->shared_until = y + group;
            add_rows(tile, y + group - 1 - radius, y + radius + 1);
            combine_rows(tile, tile->shared, NULL);
        }
        add_rows(tile, y - radius, tile->shared_until - 1 - radius);
        add_rows(tile, tile->shared_until - group + radius + 1, y + radius + 1);
        combine_rows(tile, tile->line, tile->shared);
    } else {
        double scale = scale_y(blur, y);
        for (int k = -radius; k <= radius; k++)
            add_row(tile, y + k, blur->weights[abs(k)] * scale);
        combine_rows(tile, tile->line, NULL);
    }
}

/* Fills places that no segment covers. What they repeat is always in the first segment. */
static void fill_margin(struct tile *tile, int64_t from, int64_t to)
{
    const struct image_blur *plan = tile->blur->plan;
    int64_t origin = tile->left - plan->radius;
    for (int64_t place = from; place < to; place++) {
        int64_t column = border_source(plan->border, origin + place, plan->image.width);
        memcpy(pixel_at(tile, tile->line, place), pixel_at(tile, tile->line, column - origin),
               tile->blur->pixel_sum_bytes);
    }
}

/* A wide box is a few sums of 1, 4, 16... pixels, and each such level is a sum of the one below. */
static int collect_box_terms(struct tile *tile)
{
    const struct blur *blur = tile->blur;
    int taps = 2 * blur->plan->radius + 1, count = 0;
    int64_t place = 0, width = tile->width + taps - 1;
    double *line = tile->line;
    for (int level = 0, span = 1;; level++, span *= RADIX, taps /= RADIX) {
        bool last = taps <= DIRECT_BOX_TAPS;
        for (int i = 0; i < (last ? taps : taps % RADIX); i++, place += span)
            tile->terms[count++] = (struct term){pixel_at(tile, line, place), 1};
        if (last)
            return count;
        struct term parts[RADIX];
        for (int i = 0; i < RADIX; i++)
            parts[i] = (struct term){pixel_at(tile, line, i * span), 1};
        line = tile->levels[level];
        width -= (RADIX - 1) * span;
        blur->loops->combine_sums(line, NULL, parts, RADIX, 0, width * blur->plan->image.channels);
    }
}

static void sum_line(struct tile *tile)
{
    const struct blur *blur = tile->blur;
    int radius = blur->plan->radius, count = 0;
    if (!blur->loops->combine_sums) {
        slide_along_line((int32_t *)tile->sums, (int32_t *)tile->line, tile->width, 2 * radius + 1,
                         blur->plan->image.channels);
        return;
    }
    if (blur->plan->falloff == 0)
        count = collect_box_terms(tile);
    else
        for (int k = -radius; k <= radius; k++)
            tile->terms[count++] =
                (struct term){pixel_at(tile, tile->line, radius + k), blur->weights[abs(k)] * blur->scale_x};
    blur->loops->combine_sums(tile->sums, NULL, tile->terms, count, 0,
                              tile->width * blur->plan->image.channels);
}

static void store_row(struct tile *tile, int64_t y)
{
    const struct blur *blur = tile->blur;
    const struct image_blur *plan = blur->plan;
    const struct image *image = &plan->image;
    double scale = plan->prescale * blur->scale_x * scale_y(blur, y);
    double total_y = window_total(blur, blur->radius_y, y, image->height) * scale;
    int64_t margin = plan->border == BORDER_INSIDE ? plan->radius : 0, right = tile->left + tile->width;
    for (int64_t x = tile->left, end; x < right; x = end) {
        end = x >= margin && x < image->width - margin ? MIN(right, image->width - margin) : x + 1;
        blur->loops->divide(blur->out + ((tile->first_row + y) * image->width + x) * blur->pixel_bytes,
                            pixel_at(tile, tile->sums, x - tile->left),
                            total_y * window_total(blur, plan->radius, x, image->width),
                            (end - x) * image->channels);
    }
}

static void find_segments(struct tile *tile)
{
    const struct image_blur *plan = tile->blur->plan;
    int64_t width = plan->image.width;
    int64_t from = tile->left - plan->radius, to = tile->left + tile->width + plan->radius;
    struct segment *next = tile->segments;
    *next++ = (struct segment){MAX(-from, 0), MAX(from, 0), MIN(to, width) - MAX(from, 0)};
    if (plan->border == BORDER_WRAP && tile->blur->strips > 1) {
        if (from < 0)
            *next++ = (struct segment){0, width + from, -from};
        if (to > width)
            *next++ = (struct segment){width - from, 0, to - width};
    }
    tile->segment_count = (int)(next - tile->segments);
}

static void blur_tile(void *context, size_t task, unsigned slot)
{
    (void)slot;
    const struct blur *blur = context;
    const struct image_blur *plan = blur->plan;
    struct tile tile; /* too large to clear */
    tile.blur = blur;
    tile.left = (int64_t)task % blur->strips * blur->strip_width;
    tile.width = MIN(blur->strip_width, plan->image.width - tile.left);
    tile.top = (int64_t)task / blur->strips % blur->bands * blur->band_height;
    tile.first_row = (int64_t)task / blur->strips / blur->bands * plan->image.height;
    tile.shared_until = tile.term_count = 0;
    find_segments(&tile);

    int64_t places = tile.width + 2 * plan->radius;
    bool repeats = !border_is_blank(plan->border) && tile.segment_count == 1;
    memset(tile.line, 0, places * blur->pixel_sum_bytes + LINE_SLACK * sizeof(int32_t));
    for (int64_t y = tile.top; y < MIN(tile.top + blur->band_height, plan->image.height); y++) {
        sum_columns(&tile, y);
        if (repeats) {
            fill_margin(&tile, 0, tile.segments[0].place);
            fill_margin(&tile, tile.segments[0].place + tile.segments[0].width, places);
        }
        sum_line(&tile);
        store_row(&tile, y);
    }
}

/* A job can be stopped only between tasks, so bands are short, though an integer box's first row costs as
 * much as hundreds. */
static int64_t choose_band_height(const struct blur *blur)
{
    const struct image_blur *plan = blur->plan;
    int64_t task_rows = TASK_SAMPLES / (blur->strip_width * plan->image.channels);
    if (plan->falloff > 0) /* a row takes as long as it has taps */
        return 1 + task_rows / (1 + plan->radius / 32);
    if (dtype_is_float(plan->image.dtype))
        return roundup(1 + task_rows, group_rows(blur));
    return 1 + MAX(task_rows, MIN(4 * blur->radius_y, blur->loops->slide_down ? 1024 : 512));
}

void blur_image_on_cpu(const struct image_blur *plan, const void *in, void *out, struct slice slice,
                       struct workers *workers)
{
    const struct image *image = &plan->image;
    struct blur blur = {
        .plan = plan,
        .in = in,
        .out = out,
        .pixel_bytes = image->channels * dtype_size(image->dtype),
        .radius_y = plan->vertical ? plan->radius : 0,
    };
    int64_t window = (2 * plan->radius + 1) * (2 * blur.radius_y + 1);
    if (plan->falloff > 0)
        blur.loops = fixed_point_loops_for(image, plan->radius);
    if (!blur.loops)
        blur.loops = blur_loops_for(image->dtype, plan->falloff == 0 ? window : 0);
    blur.pixel_sum_bytes = image->channels * blur.loops->sum_size;
    blur_fill_weights(blur.weights, blur.half_totals, plan->radius, plan->falloff);
    blur.scale_x = blur.loops->fixed_point ? 0.5 / blur.half_totals[plan->radius] : 1;

    /* Tiles several radii across, so that little of the work is on margins. */
    int strip_samples = MIN(MAX(MIN_STRIP, 8 * plan->radius * image->channels), MAX_LINE / 2);
    blur.strip_width = MIN(strip_samples / image->channels, image->width);
    blur.band_height = choose_band_height(&blur);
    blur.strips = divide_up(image->width, blur.strip_width);
    blur.bands = divide_up(image->height, blur.band_height);
    parallel_for_part(workers, slice_part(slice, 0, 1, image->batch * blur.bands * blur.strips, 1), blur_tile,
                      &blur);
}
