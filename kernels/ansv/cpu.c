/* A first pass finds the tiles' minima. The second solves each tile with a stack, and moves one cursor left
 * through earlier tiles for its leftovers, skipping by the tree those that hold no match. */
#include "kernels/ansv/ansv.h"
#include "kernels/runtime/workers.h"

#include <math.h>
#include <string.h>

enum { TILE = 2048, WINDOW = 128, TASK_ELEMENTS = 1 << 15 };

/* Only in a float array does this key stand for NaN, and there no other key comes close. */
#define NAN_KEY UINT64_MAX
#define SIGN_BIT (UINT64_C(1) << 63)

/* One side of a step. */
struct search {
    const struct ansv_plan *plan;
    enum dtype dtype;
    size_t result_size;
    const void *x;
    void *result;
    uint64_t *trees; /* one for each line, if lines have several tiles */
    bool mirrored;
    uint64_t tiles_per_task, all_tiles;
    void (*visit)(const struct search *search, uint64_t line, uint64_t first, uint64_t tile);
};

/* Positions count from the end that the search moves toward. `first` is the flat index of position 0. */
static int64_t stride_of(const struct search *search)
{
    int64_t inner = (int64_t)search->plan->lines.inner;
    return search->mirrored ? -inner : inner;
}

static inline uint64_t key_of_real(double real, uint64_t flip)
{
    uint64_t bits;
    real += 0.0; /* -0 becomes +0 */
    memcpy(&bits, &real, sizeof bits);
    return isnan(real) ? NAN_KEY : (bits & SIGN_BIT ? ~bits : bits | SIGN_BIT) ^ flip;
}

static void load_keys(const struct search *search, uint64_t first, uint64_t position, unsigned count,
                      uint64_t *restrict keys)
{
    int64_t stride = stride_of(search);
    uint64_t index = first + position * stride, flip = search->plan->greater ? UINT64_MAX : 0;
#define LOAD(id, name, type)                                                                                 \
    for (unsigned i = 0; search->dtype == id && i < count; i++, index += stride) {                           \
        type value = ((const type *)search->x)[index];                                                       \
        keys[i] = dtype_is_float(id) ? key_of_real((double)value, flip)                                      \
                                     : (uint64_t)value ^ flip ^ (dtype_is_signed(id) ? SIGN_BIT : 0);        \
    }
    FOR_EACH_DTYPE(LOAD)
}

/* `ends` holds the position of each match plus one, or 0 for none. It is overwritten. */
static void store_results(const struct search *search, uint64_t first, uint64_t position, unsigned count,
                          uint64_t *restrict ends)
{
    int64_t stride = stride_of(search);
    enum ansv_result kind = search->plan->result;
    uint64_t length = search->plan->lines.length, index = first + position * stride;
    for (unsigned i = 0; i < count; i++) {
        if (kind == ANSV_VALUE)
            ends[i] = first + (ends[i] ? ends[i] - 1 : position + i) * stride;
        else if (kind == ANSV_DISTANCE)
            ends[i] = position + i + 1 - ends[i];
        else
            ends[i] = search->mirrored && ends[i] ? length - ends[i] : ends[i] - 1;
    }
#define STORE(type)                                                                                          \
    for (unsigned i = 0; search->result_size == sizeof(type) && i < count; i++, index += stride)             \
        ((type *)search->result)[index] =                                                                    \
            kind == ANSV_VALUE ? ((const type *)search->x)[ends[i]] : (type)ends[i];
    STORE(uint8_t)
    STORE(uint16_t)
    STORE(uint32_t)
    STORE(uint64_t)
}

static uint64_t *tree_of(const struct search *search, uint64_t line)
{
    return search->trees + line * 2 * search->plan->tiles;
}

static unsigned tile_length(const struct search *search, uint64_t tile)
{
    uint64_t rest = search->plan->lines.length - tile * TILE;
    return rest < TILE ? rest : TILE;
}

static void find_minimum(const struct search *search, uint64_t line, uint64_t first, uint64_t tile)
{
    uint64_t keys[TILE], least = UINT64_MAX;
    unsigned count = tile_length(search, tile);
    load_keys(search, first, tile * TILE, count, keys);
    for (unsigned i = 0; i < count; i++)
        least = keys[i] < least ? keys[i] : least;
    tree_of(search, line)[ANSV_NODE(tile + 1, 1)] = least;
}

static void build_tree(uint64_t *tree, uint64_t tiles)
{
    for (uint64_t span = 1; 2 * span <= tiles; span *= 2) {
        for (uint64_t end = 2 * span; end <= tiles; end += 2 * span) {
            uint64_t left = tree[ANSV_NODE(end - span, span)], right = tree[ANSV_NODE(end, span)];
            tree[ANSV_NODE(end, 2 * span)] = left < right ? left : right;
        }
    }
}

/* One past the last tile before `end` with a key of at most `bound`, or 0. */
static uint64_t find_tile(const uint64_t *tree, uint64_t end, uint64_t bound)
{
    while (end > 0 && tree[ANSV_NODE(end, end & -end)] > bound)
        end &= end - 1;
    for (uint64_t span = (end & -end) / 2; span > 0; span /= 2)
        if (tree[ANSV_NODE(end, span)] > bound)
            end -= span;
    return end;
}

/* Nothing from `end` up to the tile being solved can match a leftover that is still to come. */
struct cursor {
    uint64_t end;
    uint64_t loaded; /* the first position in `keys` */
    uint64_t keys[WINDOW];
};

static uint64_t match_leftover(const struct search *search, uint64_t line, uint64_t first,
                               struct cursor *cursor, uint64_t bound)
{
    for (; cursor->end > 0; cursor->end--) {
        if (cursor->end == cursor->loaded) {
            if (cursor->end % TILE == 0)
                cursor->end = find_tile(tree_of(search, line), cursor->end / TILE, bound) * TILE;
            if (cursor->end == 0)
                break;
            cursor->loaded = cursor->end - WINDOW;
            load_keys(search, first, cursor->loaded, WINDOW, cursor->keys);
        }
        if (cursor->keys[cursor->end - 1 - cursor->loaded] <= bound)
            break;
    }
    return cursor->end;
}

static void solve_tile(const struct search *search, uint64_t line, uint64_t first, uint64_t tile)
{
    uint64_t slots[TILE]; /* keys, each replaced by its answer */
    uint64_t stack_keys[TILE];
    uint16_t stack_offsets[TILE];
    uint64_t start = tile * TILE, strict = !search->plan->or_equal;
    unsigned count = tile_length(search, tile), depth = 0;
    bool real = dtype_is_float(search->dtype);
    struct cursor cursor;
    cursor.end = cursor.loaded = start;

    load_keys(search, first, start, count, slots);
    for (unsigned i = 0; i < count; i++) {
        uint64_t key = slots[i], bound = key - strict;
        slots[i] = 0;
        if (real && key == NAN_KEY)
            continue;
        if (key < strict) {
            depth = 0;
        } else {
            while (depth > 0 && stack_keys[depth - 1] > bound)
                depth--;
            slots[i] = depth > 0 ? start + stack_offsets[depth - 1] + 1
                                 : match_leftover(search, line, first, &cursor, bound);
        }
        stack_keys[depth] = key;
        stack_offsets[depth++] = i;
    }
    store_results(search, first, start, count, slots);
}

/* Tiles are numbered as [outer, tile, inner], so that a task's strided tiles share cache lines. */
static void visit_tiles(void *context, size_t task, unsigned slot)
{
    (void)slot;
    const struct search *search = context;
    const struct lines *lines = &search->plan->lines;
    uint64_t number = task * search->tiles_per_task, tiles = search->plan->tiles;
    uint64_t column = number % lines->inner, tile = number / lines->inner % tiles;
    uint64_t outer = number / lines->inner / tiles, row = search->mirrored ? lines->length - 1 : 0;
    for (uint64_t done = 0; done < search->tiles_per_task && number + done < search->all_tiles; done++) {
        search->visit(search, outer * lines->inner + column,
                      (outer * lines->length + row) * lines->inner + column, tile);
        if (++column < lines->inner)
            continue;
        column = 0;
        if (++tile == tiles) {
            tile = 0;
            outer++;
        }
    }
}

static void search_side(struct search *search, struct workers *workers, struct slice slice, unsigned side,
                        unsigned sides)
{
    enum { PHASES = 2 };
    const struct ansv_plan *plan = search->plan;
    size_t tasks = divide_up(search->all_tiles, search->tiles_per_task);
    unsigned phase = side * PHASES, phases = sides * PHASES;
    if (plan->tiles > 1) {
        search->visit = find_minimum;
        parallel_for_part(workers, slice_part(slice, phase, phases, tasks, 1), visit_tiles, search);
        uint64_t lines = slice_ends_phase(slice, phase, phases) ? plan->lines.outer * plan->lines.inner : 0;
        for (uint64_t line = 0; line < lines; line++)
            build_tree(tree_of(search, line), plan->tiles);
    }
    search->visit = solve_tile;
    parallel_for_part(workers, slice_part(slice, phase + 1, phases, tasks, 1), visit_tiles, search);
}

uint64_t ansv_plan_cpu(struct ansv_plan *plan)
{
    plan->tiles = divide_up(plan->lines.length, TILE);
    return plan->tiles > 1 ? plan->lines.outer * plan->lines.inner * 2 * plan->tiles * sizeof(uint64_t) : 0;
}

void ansv_run_cpu(const struct step *step, const struct step_memory *memory, struct workers *workers)
{
    const struct ansv_plan *plan = step->plan;
    struct search search = {
        .plan = plan,
        .dtype = step->x.dtype,
        .result_size = dtype_size(step->result.dtype),
        .x = memory->x,
        .result = memory->result,
        .trees = memory->scratch,
        .mirrored = plan->side == ANSV_RIGHT,
        .all_tiles = plan->lines.outer * plan->lines.inner * plan->tiles,
        .tiles_per_task = TASK_ELEMENTS / (plan->tiles > 1 ? TILE : plan->lines.length),
    };
    search_side(&search, workers, memory->slice, 0, plan->side == ANSV_BOTH ? 2 : 1);
    if (plan->side == ANSV_BOTH) {
        search.mirrored = true;
        search.result = (char *)memory->result + array_bytes(&step->result) / 2;
        search_side(&search, workers, memory->slice, 1, 2);
    }
}
