/* The CPU's passes. A task gathers a tile of neighbouring lines as doubles, with their borders, in an order
 * that makes each tap one offset. Its tiles live on the stack. */
#include "kernels/blur/blur.h"
#include "kernels/blur/cpu_loops.h"
#include "kernels/runtime/workers.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    USUAL_TILE = 1 << 13, /* elements, margins included */
    MAX_TILE = 1 << 15,
    MAX_LINES = 128,
    TASK_ELEMENTS = 1 << 15,
};

#define FOR_EACH_PASS_DTYPE(X) FOR_EACH_IMAGE_DTYPE(X) X(DTYPE_I32, i32, int32_t)

struct pass {
    const struct blur_plan *plan;
    const struct blur_pass *own;
    bool keeps_sums; /* for the next pass to divide */
    const void *in;
    void *out;
    int64_t lines, positions; /* of a whole tile */
    int64_t strips, bands, tiles, task_tiles;
    double weights[BLUR_MAX_RADIUS + 1], half_totals[BLUR_MAX_RADIUS + 1];
};

struct tile {
    int64_t origin; /* the element at position 0 of its first line */
    int64_t first, positions, lines;
};

VECTORISED static void read_elements(double *restrict to, const void *array, enum dtype dtype, int64_t first,
                                     int64_t count)
{
#define READ(id, name, type)                                                                                 \
    if (dtype == id)                                                                                         \
        for (int64_t i = 0; i < count; i++)                                                                  \
            to[i] = ((const type *)array)[first + i];
    FOR_EACH_PASS_DTYPE(READ)
}

/* Integers are rounded down. */
VECTORISED static void write_elements(void *array, enum dtype dtype, int64_t first,
                                      const double *restrict from, int64_t count)
{
#define WRITE(id, name, type)                                                                                \
    if (dtype == id)                                                                                         \
        for (int64_t i = 0; i < count; i++)                                                                  \
            ((type *)array)[first + i] =                                                                     \
                (type)(id == DTYPE_F32 || id == DTYPE_F64 ? from[i] : floor(from[i]));
    FOR_EACH_PASS_DTYPE(WRITE)
}

/* How many positions from `at` on, before `end`, lie side by side in memory. */
static int64_t adjacent_positions(const struct blur_pass *pass, const struct tile *tile, int64_t at,
                                  int64_t end)
{
    return tile->lines == pass->inner && at >= 0 && at < pass->length ? MIN(end, pass->length) - at : 1;
}

// NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): it cannot tell that a tile is filled
static void gather(double *values, const struct pass *pass, const struct tile *tile)
{
    const struct blur_pass *own = pass->own;
    int64_t end = tile->first + tile->positions + own->radius;
    double *to = values;
    for (int64_t at = tile->first - own->radius, count; at < end; at += count, to += count * tile->lines) {
        int64_t source = border_source(pass->plan->border, at, own->length);
        count = adjacent_positions(own, tile, at, end);
        if (source < 0)
            memset(to, 0, tile->lines * sizeof *to);
        else
            read_elements(to, pass->in, own->from, tile->origin + source * own->inner, count * tile->lines);
    }
    for (double *pixel = values; own->weigh_channels && pixel < to; pixel += own->weigh_channels)
        for (int colour = 0; colour < own->weigh_channels - 1; colour++)
            pixel[colour] *= pixel[own->weigh_channels - 1];
}

/* A box is a few sums of 1, 2, 4... elements, each made in place from the one before. Nothing is subtracted.
 */
VECTORISED static void sum_boxes(double *restrict sums, double *values, const struct tile *tile, int taps,
                                 double prescale)
{
    int64_t count = tile->positions * tile->lines, valid = count + (taps - 1) * tile->lines,
            offset = tile->lines;
    for (int64_t i = 0; i < valid; i++)
        values[i] *= prescale;
    memcpy(sums, values, count * sizeof *sums); /* `taps` is odd */
    for (int64_t span = tile->lines; (taps /= 2) > 0; span *= 2) {
        valid -= span;
        for (int64_t i = 0; i < valid; i++)
            values[i] += values[i + span];
        for (int64_t i = 0; taps % 2 && i < count; i++)
            sums[i] += values[offset + i];
        offset += taps % 2 * 2 * span;
    }
}
// NOLINTEND(clang-analyzer-core.uninitialized.Assign)

static void sum_gaussians(double *sums, const double *values, const struct pass *pass,
                          const struct tile *tile)
{
    struct term terms[2 * BLUR_MAX_RADIUS + 1];
    int radius = pass->own->radius;
    for (int k = 0; k <= 2 * radius; k++)
        terms[k] =
            (struct term){values + k * tile->lines, pass->weights[abs(k - radius)] * pass->own->prescale};
    blur_loops_for(DTYPE_F64, 0)
        ->combine_sums(sums, NULL, terms, 2 * radius + 1, 0, tile->positions * tile->lines);
}

/* Turns the colours' sums into colours, which are ready to be rounded down if they are integers. */
static void unweigh(double *restrict means, const double *restrict sums, int64_t count,
                    const struct blur_pass *pass)
{
    int channels = pass->unweigh_channels;
    double lowest = pass->to == DTYPE_I16 ? INT16_MIN : 0;
    double highest = pass->to == DTYPE_U8 ? UINT8_MAX : lowest + UINT16_MAX;
    for (int64_t alpha = channels - 1; alpha < count; alpha += channels)
        for (int64_t i = alpha - channels + 1; i < alpha; i++) {
            double colour = sums[i] == 0 && sums[alpha] == 0 ? 0 : sums[i] / sums[alpha];
            means[i] = dtype_is_float(pass->to) ? colour : MIN(MAX(colour + 0.5, lowest), highest);
        }
}

/* Integer results are ready to be rounded down. A box's count is odd or its ties are exact, so they round up.
 */
VECTORISED static void divide(double *restrict means, const double *restrict sums, const struct pass *pass,
                              const struct tile *tile)
{
    const struct blur_pass *own = pass->own;
    bool inside = pass->plan->border == BORDER_INSIDE;
    double half = dtype_is_float(own->to) ? -0.0 : 0.5, earlier[MAX_LINES];
    for (int64_t line = 0; line < tile->lines; line++)
        earlier[line] =
            pass->plan->exact ? blur_earlier_counts(pass->plan, tile->origin + line) : own->prescale;
    for (int64_t at = tile->first, i = 0; at < tile->first + tile->positions; at++) {
        double total = pass->half_totals[inside ? MIN(own->radius, at) : own->radius] +
                       pass->half_totals[inside ? MIN(own->radius, own->length - 1 - at) : own->radius];
        for (int64_t line = 0; line < tile->lines; line++, i++) {
            double mean = sums[i] / (total * earlier[line]) + half;
            /* Rounding must not carry a mean of finite values to infinity. */
            means[i] = fabs(mean) > DBL_MAX && fabs(sums[i]) <= DBL_MAX ? copysign(DBL_MAX, mean) : mean;
        }
    }
    if (own->unweigh_channels)
        unweigh(means, sums, tile->positions * tile->lines, own);
}

static void blur_tile(const struct pass *pass, int64_t index)
{
    const struct blur_pass *own = pass->own;
    int64_t left = index % pass->strips * pass->lines,
            first = index / pass->strips % pass->bands * pass->positions;
    const struct tile tile = {index / pass->strips / pass->bands * own->length * own->inner + left, first,
                              MIN(pass->positions, own->length - first), MIN(pass->lines, own->inner - left)};
    _Alignas(64) double values[MAX_TILE], sums[MAX_TILE];
    gather(values, pass, &tile);
    if (own->falloff == 0)
        sum_boxes(sums, values, &tile, 2 * own->radius + 1, own->prescale);
    else
        sum_gaussians(sums, values, pass, &tile);
    if (!pass->keeps_sums)
        divide(values, sums, pass, &tile);

    const double *from = pass->keeps_sums ? sums : values;
    for (int64_t at = first, end = first + tile.positions, count; at < end;
         at += count, from += count * tile.lines) {
        count = adjacent_positions(own, &tile, at, end);
        write_elements(pass->out, own->to, tile.origin + at * own->inner, from, count * tile.lines);
    }
}

static void blur_tiles(void *context, size_t task, unsigned slot)
{
    (void)slot;
    const struct pass *pass = context;
    int64_t first = (int64_t)task * pass->task_tiles;
    for (int64_t index = first; index < MIN(first + pass->task_tiles, pass->tiles); index++)
        blur_tile(pass, index);
}

static void run_pass(const struct blur_plan *plan, int stage, const struct step_memory *memory,
                     struct workers *workers)
{
    const struct blur_pass *own = &plan->passes[stage];
    struct pass pass = {.plan = plan,
                        .own = own,
                        .keeps_sums = plan->exact && stage < plan->pass_count - 1,
                        .in = blur_stage_input(plan, memory, stage),
                        .out = blur_stage_result(plan, memory, stage)};
    blur_fill_weights(pass.weights, pass.half_totals, own->radius, own->falloff);

    /* Whole pixels across, and at least as long as the margins. */
    int64_t margins = 2 * own->radius, least = MAX(2 * margins, 1);
    pass.lines = MIN(own->inner, MIN(MAX_LINES, MAX_TILE / least / IMAGE_MAX_CHANNELS * IMAGE_MAX_CHANNELS));
    pass.positions =
        MIN(own->length, MIN(MAX(USUAL_TILE / pass.lines, 2 * least), MAX_TILE / pass.lines) - margins);
    pass.strips = divide_up(own->inner, pass.lines);
    pass.bands = divide_up(own->length, pass.positions);
    pass.tiles = own->outer * pass.bands * pass.strips;
    pass.task_tiles = divide_up(TASK_ELEMENTS, pass.lines * (pass.positions + margins));
    uint64_t tasks = divide_up(pass.tiles, pass.task_tiles);
    parallel_for_part(workers, slice_part(memory->slice, stage, plan->pass_count, tasks, 1), blur_tiles,
                      &pass);
}

void blur_run_cpu(const struct step *step, const struct step_memory *memory, struct workers *workers)
{
    const struct blur_plan *plan = step->plan;
    if (plan->image.method == BLUR_CPU) {
        blur_image_on_cpu(&plan->image, memory->x, memory->result, memory->slice, workers);
    } else if (plan->pass_count == 0) {
        struct part own = slice_part(memory->slice, 0, 1, array_bytes(&step->x), 1);
        memcpy((char *)memory->result + own.first, (const char *)memory->x + own.first, own.count);
    }
    for (int stage = 0; stage < plan->pass_count; stage++)
        run_pass(plan, stage, memory, workers);
}
