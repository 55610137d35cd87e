/* A strip is all that a run of windows along the last axis holds. It is sorted once, and a window is then a
 * set of ranks, a bit for each, which gains and loses one face of the box at each step. */
#include "kernels/runtime/workers.h"
#include "kernels/window/window.h"

enum { MAX_STRIP = 4 * MEDIAN_MAX_VOLUME, USUAL_RUN = 256, TASK_ELEMENTS = 1 << 16 };

/* In place of a rank. */
enum { ABSENT = UINT16_MAX, SPOILS = UINT16_MAX - 1 };

struct strip {
    uint64_t keys[2][MAX_STRIP];   /* the sort goes from one to the other */
    uint16_t places[2][MAX_STRIP]; /* of each key: its face times the size of one, plus where it lies in it */
    uint16_t ranks[MAX_STRIP];     /* by place */
    uint64_t members[MAX_STRIP / 64 + 1];
};

struct median_work {
    const struct window_plan *plan;
    const struct step_memory *memory;
    struct box box; /* with its longest axis last */
    int face, run;
    int64_t runs_per_line, strips, strips_per_task;
};

/* A window's ranks. `below` of them lie in the words before `word`, which follows the median about. */
struct rank_set {
    uint64_t *words;
    int count, nans, word, below;
};

static struct median_work work_of(const struct window_plan *plan, const struct step_memory *memory)
{
    struct median_work work = {.plan = plan, .memory = memory, .box = plan->box};
    struct box_axis *last = &work.box.axes[work.box.count - 1];
    for (struct box_axis *axis = work.box.axes; axis < last; axis++) {
        if (axis->length > last->length) {
            struct box_axis longer = *axis;
            *axis = *last;
            *last = longer;
        }
    }
    work.face = (int)box_volume(&work.box) / last->length;
    work.run = (int)min_i64(max_i32(USUAL_RUN, 3 * last->length), MAX_STRIP / work.face - last->length + 1);
    work.run = (int)min_i64(work.run, last->size);
    work.runs_per_line = (last->size + work.run - 1) / work.run;
    work.strips = work.box.elements / last->size * work.runs_per_line;
    work.strips_per_task = TASK_ELEMENTS / (work.face * (work.run + last->length));
    return work;
}

/* Fills keys[0] and places[0] with the values in `faces` faces from `start`, and gives their number. `line`
 * is the index of the line's first element. */
static int gather(const struct median_work *work, struct strip *strip, int64_t line, int64_t start, int faces)
{
    const struct box *box = &work->box;
    struct box_axis axis = box->axes[box->count - 1];
    enum dtype dtype = work->plan->rule.from;
    int count = 0;
    for (int tap = 0; tap < work->face; tap++) {
        int64_t row = box_move(box, box->count - 1, line, (unsigned)tap);
        for (int face = 0, place = tap; face < faces; face++, place += work->face) {
            int64_t source = row < 0 ? -1 : border_source(box->border, start + face, axis.size);
            uint64_t bits = source < 0 ? 0 : element_load(work->memory->x, row + source * axis.stride, dtype);
            if (source < 0 && box->border == BORDER_INSIDE) {
                strip->ranks[place] = ABSENT;
            } else if (element_is_nan(bits, dtype)) {
                strip->ranks[place] = work->plan->rule.skip_nan ? ABSENT : SPOILS;
            } else {
                strip->keys[0][count] = element_key(bits, dtype);
                strip->places[0][count++] = (uint16_t)place;
            }
        }
    }
    return count;
}

/* Sorts by each byte in which the keys differ, sets their ranks, and gives them in order. */
static const uint64_t *rank(struct strip *strip, int count)
{
    uint64_t differing = 0;
    for (int i = 1; i < count; i++)
        differing |= strip->keys[0][i] ^ strip->keys[0][0];
    int side = 0;
    for (int shift = 0; shift < 64; shift += 8) {
        if ((uint8_t)(differing >> shift) == 0)
            continue;
        const uint64_t *keys = strip->keys[side];
        unsigned starts[256] = {0};
        for (int i = 0; i < count; i++)
            starts[(uint8_t)(keys[i] >> shift)]++;
        for (unsigned byte = 0, end = 0; byte < 256; byte++) {
            end += starts[byte];
            starts[byte] = end - starts[byte];
        }
        for (int i = 0; i < count; i++) {
            unsigned to = starts[(uint8_t)(keys[i] >> shift)]++;
            strip->keys[!side][to] = keys[i];
            strip->places[!side][to] = strip->places[side][i];
        }
        side = !side;
    }
    for (int i = 0; i < count; i++)
        strip->ranks[strip->places[side][i]] = (uint16_t)i;
    return strip->keys[side];
}

/* `change` is 1 for ranks that join, and -1 for those that leave. */
static inline void set_change(struct rank_set *set, const uint16_t *ranks, int count, int change)
{
    for (int i = 0; i < count; i++) {
        if (ranks[i] >= SPOILS) {
            set->nans += ranks[i] == SPOILS ? change : 0;
            continue;
        }
        set->words[ranks[i] / 64] ^= UINT64_C(1) << ranks[i] % 64;
        set->count += change;
        set->below += (ranks[i] / 64 < set->word) * change;
    }
}

static inline int set_select(struct rank_set *set, int nth)
{
    while (set->below > nth)
        set->below -= __builtin_popcountll(set->words[--set->word]);
    while (set->below + __builtin_popcountll(set->words[set->word]) <= nth)
        set->below += __builtin_popcountll(set->words[set->word++]);
    uint64_t members = set->words[set->word];
    for (int passed = set->below; passed < nth; passed++)
        members &= members - 1;
    return set->word * 64 + __builtin_ctzll(members);
}

VECTORISED static void run_strip(const struct median_work *work, struct strip *strip, int64_t number)
{
    struct window_rule rule = work->plan->rule;
    struct box_axis axis = work->box.axes[work->box.count - 1];
    int64_t row = number / axis.stride, first = row % work->runs_per_line * work->run;
    int64_t line = row / work->runs_per_line * axis.size * axis.stride + number % axis.stride;
    int run = (int)min_i64(work->run, axis.size - first), face = work->face;
    int count = gather(work, strip, line, first - axis.before, run + axis.length - 1);
    const uint64_t *keys = rank(strip, count);

    struct rank_set set = {.words = memset(strip->members, 0, (size_t)(count / 64 + 1) * sizeof(uint64_t))};
    const uint16_t *leaving = strip->ranks, *joining = leaving + (size_t)(axis.length - 1) * (size_t)face;
    set_change(&set, leaving, (int)(joining - leaving), 1);
    for (int64_t at = first; at < first + run; at++, leaving += face, joining += face) {
        set_change(&set, joining, face, 1);
        uint64_t bits;
        if (set.nans > 0 || set.count == 0 || set.count < rule.min_count) {
            bits = element_of_real(NAN, rule.to);
        } else {
            int low = set_select(&set, (set.count - 1) / 2);
            bits = window_midpoint(&rule, keys[low],
                                   keys[set.count % 2 ? low : set_select(&set, set.count / 2)]);
        }
        element_store(work->memory->result, line + at * axis.stride, rule.to, bits);
        set_change(&set, leaving, face, -1);
    }
}

static void median_task(void *context, size_t task, unsigned slot)
{
    const struct median_work *work = context;
    int64_t first = (int64_t)task * work->strips_per_task;
    for (int64_t number = first; number < min_i64(first + work->strips_per_task, work->strips); number++)
        run_strip(work, (struct strip *)work->memory->scratch + slot, number);
}

static uint64_t task_count(const struct median_work *work)
{
    return divide_up((uint64_t)work->strips, (uint64_t)work->strips_per_task);
}

uint64_t median_cpu_scratch_bytes(const struct window_plan *plan, unsigned threads)
{
    struct median_work work = work_of(plan, NULL);
    return smaller(threads, task_count(&work)) * sizeof(struct strip);
}

void median_run_cpu(const struct window_plan *plan, const struct step_memory *memory, struct workers *workers)
{
    struct median_work work = work_of(plan, memory);
    parallel_for_part(workers, slice_part(memory->slice, 0, 1, task_count(&work), 1), median_task, &work);
}
