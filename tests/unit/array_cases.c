#include "tests/unit/array_cases.h"

#include "kernels/runtime/workers.h"

#include <ftw.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEP_TEXT_SIZE = 8192, MAX_WAITING = 128 };

#define FORMAT_STEP(text, format)                                                                            \
    char text[STEP_TEXT_SIZE];                                                                               \
    va_list args;                                                                                            \
    va_start(args, format);                                                                                  \
    vsnprintf(text, sizeof text, format, args);                                                              \
    va_end(args)

struct array array_awkward(enum dtype dtype, int rank, const uint64_t *shape)
{
    static const double reals[] = {NAN, INFINITY, -INFINITY, -0.0,   0.5,  -1.5,
                                   2.5, 0x1p31,   -0x1p63,   0x1p64, 1e-40};
    struct array array = array_random(dtype, rank, shape);
    long double values = ldexpl(1, 8 * (int)dtype_size(dtype)),
                least = dtype_is_signed(dtype) ? -values / 2 : 0;
    for (uint64_t i = 0; i < array_count(&array.type); i++) {
        uint64_t roll = random_below(8);
        if (roll < 3)
            array_set(&array, i, (long double)random_below(9) - (least < 0 ? 4 : 0));
        else if (roll == 3 && dtype_is_float(dtype))
            array_set(&array, i, reals[random_below(sizeof reals / sizeof reals[0])]);
        else if (roll == 3)
            array_set(&array, i, random_below(2) ? least : least + values - 1);
        else if (roll == 4 && dtype_is_float(dtype))
            array_set(&array, i, ldexpl(array_get(&array, i), (int)random_below(70)));
    }
    return array;
}

struct array run_on(const struct array *inputs, size_t count, const char *format, ...)
{
    FORMAT_STEP(text, format);
    struct array result = {0};
    struct error err;
    if (try_step(inputs, count, text, &result, &err))
        fail_msg("%.300s: %s", text, err.message);
    return result;
}

void assert_arrays_equal(const struct array *actual, const struct array *expected, const char *what)
{
    char shape[SHAPE_TEXT_SIZE], wanted[SHAPE_TEXT_SIZE];
    shape_format(wanted, &expected->type);
    if (actual->type.dtype != expected->type.dtype || !array_same_shape(&actual->type, &expected->type))
        fail_msg("%.300s gave %s %s, not %s %s", what, dtype_names[actual->type.dtype],
                 shape_format(shape, &actual->type), dtype_names[expected->type.dtype], wanted);
    if (memcmp(actual->data, expected->data, array_bytes(&actual->type)) == 0)
        return;
    for (uint64_t i = 0; i < array_count(&actual->type); i++) {
        long double a = array_get(actual, i), b = array_get(expected, i);
        if (isnan(b) ? !isnan(a) : a != b || !signbit(a) != !signbit(b))
            fail_msg("%.300s gave %.21Lg, not %.21Lg, at %" PRIu64 " of %s", what, a, b, i, wanted);
    }
}

void for_each_length(uint64_t limit, void (*check)(uint64_t length))
{
    /* A light run takes every third power of two. */
    int growth = harness_rounds(10) < 10 ? 8 : 2;
    check(1);
    for (uint64_t size = 4; size <= limit; size *= growth)
        for (uint64_t length = size - 1; length <= size + 1; length++)
            check(length);
    check(limit / 3);
}

void for_each_axis_case(void (*check)(int rank, const uint64_t *shape, int axis))
{
    static const uint64_t shapes[][3] = {
        {3, 1, 5},    {70, 3, 1},    {300, 4, 3},   {33, 7, 1},    {37, 17, 1},  {9, 33, 1},     {5, 257, 1},
        {3, 4099, 1}, {2, 70001, 1}, {1, 30011, 3}, {2, 1300, 65}, {3, 37, 257}, {1, 1100, 300}, {7, 130, 31},
    };
    for (size_t i = 0; i < sizeof shapes / sizeof shapes[0]; i += harness_rounds(10) < 10 ? 3 : 1)
        check(3, shapes[i], 1);
    check(1, (uint64_t[]){1000}, 0);
    check(4, (uint64_t[]){2, 3, 4, 5}, 0);
    check(4, (uint64_t[]){2, 3, 4, 5}, -1);
}

static char cache_folder[] = "/tmp/gpujob-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_cache(void)
{
    nftw(cache_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void array_cases_start(int argc, char **argv)
{
    harness_start(argc, argv);
    if (getenv("CACHE_DIRECTORY"))
        return;
    if (!mkdtemp(cache_folder) || setenv("CACHE_DIRECTORY", cache_folder, 1) != 0)
        abort();
    atexit(remove_cache);
}

static struct graph waiting[MAX_WAITING];
static size_t waiting_count;

void precompile(const struct array *inputs, size_t count, const char *format, ...)
{
    if (harness_backend() != BACKEND_CUDA)
        return;
    FORMAT_STEP(text, format);
    struct error err;
    if (plan_steps(&waiting[waiting_count], inputs, count, text, &err))
        fail_msg("%.300s: %s", text, err.message);
    if (++waiting_count == MAX_WAITING)
        precompile_all();
}

/* A failure shows again when the step is run. */
static void compile_waiting(void *context, size_t task, unsigned slot)
{
    (void)context, (void)slot;
    struct error err;
    struct graph *graph = &waiting[task];
    for (struct step *step = graph->steps; step < graph->steps + graph->step_count; step++)
        if (step->op->cuda_compile)
            step->op->cuda_compile(step, &err);
    graph_release(graph);
}

void precompile_all(void)
{
    struct workers *workers = waiting_count ? workers_create(workers_available()) : NULL;
    parallel_for(workers, waiting_count, compile_waiting, NULL);
    workers_destroy(workers);
    waiting_count = 0;
}
