#include "tests/unit/blur_checks.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))

static const char *const borders[] = {"inside", "replicate", "reflect", "reflect101", "wrap", "zero"};
static const enum dtype dtypes[] = {DTYPE_U8, DTYPE_U16, DTYPE_I16, DTYPE_F32, DTYPE_F64};

static void check_random(enum dtype dtype, int rank, const uint64_t *shape, struct blur_options options)
{
    struct array x = array_random(dtype, rank, shape);
    check_blur(&x, blur_of_image(&x, options));
    array_free(&x);
}

static struct blur_options random_options(int radius, bool gaussian)
{
    double sigma = gaussian ? fmin(256, (radius + 1) * (0.1 + (double)random_below(100) / 100)) : 0;
    return (struct blur_options){radius, sigma, borders[random_below(COUNT(borders))]};
}

static struct array constant_image(enum dtype dtype, int rank, const uint64_t *shape, long double value)
{
    struct array x = array_new(dtype, rank, shape);
    for (uint64_t i = 0, count = array_count(&x.type); i < count; i++)
        array_set(&x, i, value);
    return x;
}

static void assert_blurs_to(const struct array *x, struct blur_options options, const void *expected)
{
    struct array result = run_blur(x, blur_of_image(x, options));
    assert_memory_equal(result.data, expected, array_bytes(&x->type));
    array_free(&result);
}

static void radius_1_on_rows_of_whole_vectors(void **state)
{
    (void)state;
    const uint64_t sides[][2] = {{1, 32}, {2, 32}, {5, 48}, {16, 528}, {35, 1040}};
    for (int i = 0; i < COUNT(sides); i++)
        for (uint64_t channels = 1; channels <= 4; channels++)
            for (int border = 0; border < COUNT(borders); border++)
                check_random(DTYPE_U8, SHAPE(2, sides[i][0], sides[i][1], channels),
                             (struct blur_options){1, 0, borders[border]});
}

static void known_lines(void **state)
{
    (void)state;
    const uint8_t expected[][3] = {{90, 90, 90}, {83, 110, 137}, {117, 90, 63},
                                   {67, 70, 93}, {90, 90, 90},   {30, 30, 30}};
    struct array x = array_of(DTYPE_U8, SHAPE(3), (uint8_t[]){0, 30, 240});
    for (int i = 0; i < COUNT(borders); i++)
        assert_blurs_to(&x, (struct blur_options){4, 0, borders[i]}, expected[i]);
    array_free(&x);

    x = array_of(DTYPE_U8, SHAPE(11), (uint8_t[]){0, 0, 0, 7, 7, 7, 7, 7, 0, 0, 0});
    assert_blurs_to(&x, (struct blur_options){2, 0, "inside"}, (uint8_t[]){0, 2, 3, 4, 6, 7, 6, 4, 3, 2, 0});
    array_free(&x);

    /* Halves round up, below zero too. */
    x = array_of(DTYPE_I16, SHAPE(4), (int16_t[]){-1, -2, 1, 2});
    assert_blurs_to(&x, (struct blur_options){1, 0, "inside"}, (int16_t[]){-1, -1, 0, 2});
    array_free(&x);
}

static void defaults(void **state)
{
    (void)state;
    static const struct {
        const char *step;
        struct blur_options same;
    } cases[] = {
        {"blur", {1, 0, "inside"}},
        {"blur sigma=2", {8, 2, "inside"}},
        {"blur sigma=0.375", {2, 0.375, "inside"}},
        {"blur sigma=0.1", {0, 0, "inside"}},
        {"blur sigma=1e-300 radius=3", {0, 0, "inside"}},
    };
    struct array x = array_random(DTYPE_F64, SHAPE(20, 30));
    for (int i = 0; i < COUNT(cases); i++) {
        struct array result = run_step(&x, "%s", cases[i].step);
        assert_blurs_to(&x, cases[i].same, result.data);
        array_free(&result);
    }
    array_free(&x);
}

static void constant_images_stay_constant(void **state)
{
    (void)state;
    /* An image for each value. */
    enum { HEIGHT = 9, WIDTH = 11, CHANNELS = 3, SAMPLES = HEIGHT * WIDTH * CHANNELS };
    struct array x = array_new(DTYPE_U8, SHAPE(256, HEIGHT, WIDTH, CHANNELS));
    for (int value = 0; value < 256; value++)
        memset((char *)x.data + value * SAMPLES, value, SAMPLES);
    const int radii[] = {1, 2, 4, 15, 32, 64};
    for (int i = 0; i < harness_rounds(COUNT(radii) * 5); i++) {
        int radius = radii[i % COUNT(radii)];
        const char *border = borders[i / COUNT(radii)];
        assert_blurs_to(&x, (struct blur_options){radius, 0, border}, x.data);
        assert_blurs_to(&x, (struct blur_options){radius, radius / 3.0, border}, x.data);
    }
    array_free(&x);
}

static void full_scale_stays_full_scale(void **state)
{
    (void)state;
    const struct {
        enum dtype dtype;
        int value;
    } scales[] = {{DTYPE_U8, 255}, {DTYPE_U16, 65535}, {DTYPE_I16, -32768}, {DTYPE_I16, 32767}};
    const int radii[] = {200, 7, 8, 32, 64, 127, 128, 1024};
    for (int i = 0; i < harness_rounds(COUNT(scales) * COUNT(radii)); i++) {
        int scale = i % COUNT(scales), radius = radii[i / COUNT(scales)];
        struct array x = constant_image(scales[scale].dtype, SHAPE(20, 420), scales[scale].value);
        assert_blurs_to(&x, (struct blur_options){radius, 0, "inside"}, x.data);
        assert_blurs_to(&x, (struct blur_options){radius, 0, "reflect"}, x.data);
        assert_blurs_to(&x, (struct blur_options){radius, radius / 4.0, "inside"}, x.data);
        assert_blurs_to(&x, (struct blur_options){radius, 256, "wrap"}, x.data);
        array_free(&x);
    }
}

static void one_wild_float_spoils_only_its_windows(void **state)
{
    (void)state;
    enum { HEIGHT = 110, WIDTH = 230, ROW = 45, COLUMN = 101 };
    const double wild[] = {1e30, NAN, INFINITY};
    const int radii[] = {1, 2, 4, 7, 8, 15, 40};
    for (int round = 0; round < harness_rounds(COUNT(wild) * COUNT(radii) * 4); round++) {
        int radius = radii[round % COUNT(radii)], variant = round / COUNT(radii) % 4;
        struct array x = constant_image(variant / 2 ? DTYPE_F64 : DTYPE_F32, SHAPE(HEIGHT, WIDTH), 1);
        array_set(&x, ROW * WIDTH + COLUMN, wild[round / COUNT(radii) / 4]);
        struct array result =
            run_blur(&x, blur_of_image(&x, (struct blur_options){radius, variant % 2 * radius, "inside"}));
        for (int i = 0; i < HEIGHT * WIDTH; i++) {
            bool holds_it = abs(i / WIDTH - ROW) <= radius && abs(i % WIDTH - COLUMN) <= radius;
            bool is_one = fabsl(array_get(&result, i) - 1) <= (variant % 2 ? 1e-6 : 0);
            if (is_one == holds_it)
                fail_msg("round %d: sample %d is %Lg", round, i, array_get(&result, i));
        }
        array_free(&result);
        array_free(&x);
    }
}

static void floats_keep_their_whole_range(void **state)
{
    (void)state;
    const struct {
        enum dtype dtype;
        double value;
    } constants[] = {{DTYPE_F32, -FLT_MAX}, {DTYPE_F64, DBL_MAX}, {DTYPE_F32, 0.1}, {DTYPE_F32, 1e-30}};
    const int radii[] = {1, 15, 1024};
    for (int i = 0; i < harness_rounds(COUNT(constants) * COUNT(radii) * 2); i++) {
        double value = constants[i / 2 % COUNT(constants)].value;
        int radius = radii[i / 2 / COUNT(constants)];
        struct array x = constant_image(constants[i / 2 % COUNT(constants)].dtype, SHAPE(5, 40), value);
        struct array result =
            run_blur(&x, blur_of_image(&x, (struct blur_options){radius, i % 2 * radius / 4.0, "reflect"}));
        for (uint64_t at = 0; at < array_count(&x.type); at++)
            assert_true(fabsl(array_get(&result, at) / value - 1) <= 1e-5);
        array_free(&result);
        array_free(&x);
    }
}

static void every_dtype_channel_count_and_border(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(COUNT(dtypes) * 4 * COUNT(borders) * 2); round++) {
        int rest = round / COUNT(dtypes);
        struct blur_options options = random_options(1 + (int)random_below(round % 3 ? 9 : 40), rest % 2);
        options.border = borders[rest / 8];
        check_random(dtypes[round % COUNT(dtypes)],
                     SHAPE(1 + random_below(3), 1 + random_below(40), 1 + random_below(90), 1 + rest / 2 % 4),
                     options);
    }
}

/* Kernels change with the radius, with the channels, and with whether rows are aligned. */
static void every_u8_radius_across_tiles(void **state)
{
    (void)state;
    for (int round = 0; round < 8 * 42; round += 10 / harness_rounds(10) | 1) {
        int radius = 1 + round / 8, channels = 1 + round / 2 % 4;
        if (harness_backend() == BACKEND_CPU && radius % 16 != 1)
            continue;
        uint64_t width = (500 + random_below(1200)) / channels;
        check_random(DTYPE_U8,
                     SHAPE(2 + random_below(300), random_below(2) ? width : width / 16 * 16, channels),
                     random_options(radius, round % 2));
    }
}

static void integer_boxes_across_tiles(void **state)
{
    (void)state;
    const int radii[] = {1, 3, 17, 63, 90, 91, 40, 128, 256};
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CPU ? 36 : 108); round++) {
        int channels = 1 + round % 4, radius = radii[(round + round / 12) % COUNT(radii)];
        uint64_t width = (128 + random_below(round % 5 ? 800 : 9000)) / channels + 1;
        check_random(dtypes[round % 3],
                     SHAPE(1 + random_below(2), 2 + random_below(round % 5 ? 200 : 30),
                           random_below(2) ? width : width / 8 * 8, channels),
                     random_options(radius, false));
    }
}

/* Windows whose sums pass 32 bits, and change as fast as they can from one pixel to the next. */
static void wide_boxes_of_16_bit_stripes(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CPU ? 4 : 24); round++) {
        uint64_t channels = 1 + round / 2 % 4, stripe = 16 + random_below(500);
        struct array x = array_new(round % 2 ? DTYPE_I16 : DTYPE_U16, SHAPE(3, 1500, channels));
        for (uint64_t i = 0; i < array_count(&x.type); i++)
            array_set(&x, i, (i / channels % 1500 / stripe + i % channels) % 2 * 65535.0 - round % 2 * 32768);
        check_blur(&x, blur_of_image(&x, (struct blur_options){256 - round / 2 * 7, 0,
                                                               borders[(round + 1) % COUNT(borders)]}));
        array_free(&x);
    }
}

static void unequal_boxes_on_long_rows(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CPU ? 6 : 40); round++) {
        const char *border = borders[(round + round / 12) % COUNT(borders)];
        struct array x = array_random(dtypes[round % 3],
                                      SHAPE(3, 1024 + random_below(round % 4 ? 5000 : 30000), 1 + round % 4));
        int radius = round % 5 == 2 ? 1024 : 3 + (int)random_below(60);
        check_blur(
            &x, blur_along(&x, (struct blur_options[]){{2, 0, border}, {radius, 0, border}, {0, 0, border}},
                           false));
        array_free(&x);
    }
}

static void u8_gaussians_in_two_passes(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CPU ? 4 : 24); round++)
        check_random(DTYPE_U8,
                     SHAPE(2 + random_below(6), 900 + random_below(300) * (round % 3 == 2 ? 1 : 4), 3),
                     random_options(41 + (int)random_below(round % 2 ? 300 : 60), true));
}

static void random_shapes(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CPU ? 100 : 400); round++) {
        uint64_t height = 1 + random_below(UINT64_C(2) << random_below(10));
        uint64_t width = 1 + random_below(MIN(UINT64_C(2) << random_below(14), 100000 / height));
        const uint64_t shape[] = {1 + random_below(2), height, width, 1 + random_below(4)};
        int rank = 1 + (int)random_below(4);
        check_random(dtypes[round % COUNT(dtypes)], rank, shape + (rank == 1 ? 2 : rank < 4),
                     random_options((int)random_below(UINT64_C(2) << random_below(7)), random_below(2)));
    }
}

static void radius_above_the_image(void **state)
{
    (void)state;
    const uint64_t shapes[][3] = {{1, 1, 1}, {1, 1, 4}, {2, 3, 3}, {1, 9, 2}, {7, 1, 1}, {3, 13, 2}};
    for (int round = 0; round < harness_rounds(COUNT(shapes) * COUNT(borders) * 2); round++) {
        struct blur_options options = random_options(14 + (int)random_below(60), round % 2);
        options.border = borders[round / 2 % COUNT(borders)];
        check_random(dtypes[round % COUNT(dtypes)], 3, shapes[round / 2 / COUNT(borders)], options);
    }
}

/* Four channels at the full radius are what strains shared memory. They are also slow to check, so the CPU
 * gets fewer. */
static void largest_radii(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(COUNT(dtypes) * 2); round++) {
        enum dtype dtype = dtypes[round % COUNT(dtypes)];
        bool strained = round == 4 || (harness_backend() == BACKEND_CUDA && round % 3 == 0);
        struct blur_options options =
            random_options(strained || round == 1 ? 1024 : 257 + (int)random_below(200), round % 2);
        options.border = borders[round % COUNT(borders)];
        check_random(dtype, SHAPE(2 + random_below(9), 2100, strained ? 4 : 1), options);
        options.radius = 1024;
        check_random(dtype, SHAPE(4500), options);
    }
}

static void three_million_by_one(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(8); round++) {
        uint64_t length = harness_rounds(3000000);
        struct blur_options options = random_options(3, round / 4);
        options.border = round / 2 % 2 ? "zero" : "wrap";
        check_random(dtypes[round % 3], SHAPE(round % 2 ? length : 1, round % 2 ? 1 : length), options);
    }
}

/* Each of the first `axes` axes gets the same options, or its own, or none. */
static void random_options_along(struct blur_options *options, int rank, int axes, int most_radius,
                                 bool gaussian)
{
    struct blur_options same = random_options(1 + (int)random_below(most_radius), gaussian);
    bool differ = random_below(2);
    for (int axis = 0; axis < rank; axis++) {
        options[axis] = differ ? random_options(1 + (int)random_below(most_radius), gaussian) : same;
        if (axis >= axes || random_below(4) == 0)
            options[axis] = (struct blur_options){0};
        options[axis].border = same.border;
    }
}

static void any_axes_of_any_rank(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CPU ? 300 : 600); round++) {
        int rank = 1 + (int)random_below(round % 7 ? 4 : ARRAY_MAX_RANK);
        uint64_t shape[ARRAY_MAX_RANK], room = 12000;
        for (int turn = (int)random_below(rank), i = 0; i < rank; i++) {
            uint64_t size = 1 + random_below(smaller(room, UINT64_C(4) << random_below(rank > 2 ? 5 : 10)));
            room /= shape[(i + turn) % rank] = size > 4 && random_below(2) ? size / 4 * 4 : size;
        }
        struct blur_options options[ARRAY_MAX_RANK];
        random_options_along(options, rank, rank, rank > 3 ? 6 : 2 << random_below(8), round % 2);
        struct array x = array_random(dtypes[round % COUNT(dtypes)], rank, shape);
        check_blur(&x, blur_along(&x, options, false));
        array_free(&x);
    }
}

/* Several segments of a line and several chunks of taps, with each way that lines can lie in memory. */
static void long_windows_along_one_axis(void **state)
{
    (void)state;
    const uint64_t inners[] = {1, 2, 3, 4, 5, 8, 37};
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CPU ? 20 : 70); round++) {
        uint64_t inner = inners[round % COUNT(inners)];
        struct blur_options along =
            random_options(inner < 5 && round % 3 == 0 ? 1024 : 30 + (int)random_below(400), round % 2);
        struct array x =
            array_random(dtypes[round % COUNT(dtypes)], SHAPE(2, 300 + random_below(6000 / inner), inner));
        check_blur(&x,
                   blur_along(&x, (struct blur_options[]){{0, 0, along.border}, along, {0, 0, along.border}},
                              false));
        array_free(&x);
    }
}

static void volumes(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(COUNT(dtypes) * 4); round++) {
        struct blur_options same = random_options(round < 10 ? 8 : 2, round % 2);
        struct array x = array_random(dtypes[round % COUNT(dtypes)], SHAPE(19, 35, 24 + random_below(20)));
        check_blur(&x, blur_along(&x, (struct blur_options[]){same, same, same}, false));
        array_free(&x);
    }
    /* The greatest sums that there are. */
    struct array x = constant_image(DTYPE_U16, SHAPE(3, 2, 40), 65535);
    struct array result = run_step(&x, "blur axis=0,1,2 radius=1024 border=wrap");
    assert_memory_equal(result.data, x.data, array_bytes(&x.type));
    array_free(&result);
    array_free(&x);
}

static void u8_gaussians_of_narrow_images(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(harness_backend() == BACKEND_CPU ? 24 : 120); round++) {
        uint64_t channels = 1 + round % 4, width = 2 + random_below((round % 3 ? 128 : 20) / channels - 1);
        struct blur_options options = random_options(1 + (int)random_below(MIN(width, 41)), true);
        check_random(DTYPE_U8,
                     SHAPE(1 + random_below(round % 7 ? 3 : 900), 2 + random_below(70), width, channels),
                     options);
    }
}

static void colours_weighted_by_alpha(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(160); round++) {
        enum dtype dtype = round % 3 ? dtypes[round % COUNT(dtypes)] : DTYPE_U8;
        uint64_t channels = random_below(2) ? 2 : 4, width = 1 + random_below(round % 4 ? 60 : 300);
        struct array x =
            array_random(dtype, SHAPE(1 + random_below(2), 1 + random_below(30), width, channels));
        for (uint64_t pixel = 0, count = array_count(&x.type) / channels; pixel < count; pixel++) {
            uint64_t alpha = (pixel + 1) * channels - 1;
            array_set(&x, alpha,
                      pixel % width < width / 3 ? 0 : floorl(fabsl(array_get(&x, alpha)) * 1023) / 1024);
        }
        struct blur_options options[4];
        random_options_along(options, 4, 3, round % 11 ? 18 : 100, random_below(3));
        if (round % 2)
            options[0] = (struct blur_options){0, 0, options->border};
        check_blur(&x, blur_along(&x, options, true));
        array_free(&x);
    }
}

static void known_weighted_pixels(void **state)
{
    (void)state;
    struct array x = array_of(DTYPE_U8, SHAPE(1, 4, 2), (uint8_t[]){200, 255, 9, 0, 9, 0, 9, 0});
    struct array result = run_step(&x, "blur alpha=weighted");
    assert_memory_equal(result.data, ((uint8_t[]){200, 128, 200, 85, 0, 0, 0, 0}), 8);
    array_free(&result);
    array_free(&x);

    x = array_random(DTYPE_U8, SHAPE(9, 11, 3));
    result = run_step(&x, "blur alpha=weighted");
    assert_blurs_to(&x, (struct blur_options){1, 0, "inside"}, result.data);
    array_free(&result);
    array_free(&x);
}

/* Only the ends hold data, which is where a 32-bit index would show. */
static void more_than_2_to_the_31_samples(void **state)
{
    (void)state;
    if (!harness_huge())
        skip();
    static const struct {
        struct array_type type;
        struct blur_options options;
    } cases[] = {
        {{DTYPE_U8, 3, {65600, 8192, 4}}, {2, 1, "wrap"}}, {{DTYPE_U8, 3, {87400, 8191, 3}}, {65, 0, "wrap"}},
        {{DTYPE_U16, 2, {2, 1073741900}}, {1, 0, "wrap"}}, {{DTYPE_U8, 3, {715827900, 1, 3}}, {1, 0, "zero"}},
        {{DTYPE_U8, 1, {2147483700}}, {2, 0, "wrap"}},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        enum { FILLED = 1 << 22 };
        struct array x = array_new(cases[i].type.dtype, cases[i].type.rank, cases[i].type.shape);
        uint8_t *samples = x.data, *end = samples + array_bytes(&x.type) - FILLED;
        for (int at = 0; at < FILLED; at++) {
            samples[at] = (uint8_t)random_u64();
            end[at] = (uint8_t)random_u64() / 2;
        }
        check_blur(&x, blur_of_image(&x, cases[i].options));
        array_free(&x);
    }
}

static void scratch_is_at_most_one_sum_a_sample(void **state)
{
    (void)state;
    for (int round = 0; round < 200; round++) {
        struct array_type type = {
            dtypes[round % COUNT(dtypes)], 3, {1 + round % 7, 1 + round, 1 + round % 4}};
        char text[64];
        snprintf(text, sizeof text, "blur radius=%d%s", round * 5, round % 2 ? " sigma=256" : "");
        assert_in_range(planned(type, text).scratch_bytes, 0,
                        array_count(&type) * (type.dtype == DTYPE_F64 ? 8 : 4));
    }
}

static void empty_images(void **state)
{
    (void)state;
    const uint64_t shapes[][4] = {{0, 2, 2, 1}, {1, 0, 1, 3}, {1, 1, 0, 4}};
    for (int i = 0; i < COUNT(shapes); i++) {
        struct array x = array_new(DTYPE_U8, 4, shapes[i]), result = run_step(&x, "blur");
        assert_true(array_same_shape(&x.type, &result.type));
        array_free(&result);
        array_free(&x);
    }
}

static void refusals(void **state)
{
    (void)state;
    const struct array grey = {.type = {DTYPE_U8, 2, {2, 2}}};
    assert_refused(&grey, 1, "blur radius=-1", "from 0 to 1024");
    assert_refused(&grey, 1, "blur radius=1025", "from 0 to 1024");
    assert_refused(&grey, 1, "blur radius=1.5", "an integer");
    assert_refused(&grey, 1, "blur sigma=0", "above 0, up to 256");
    assert_refused(&grey, 1, "blur sigma=nan", "to 256");
    assert_refused(&grey, 1, "blur sigma=256.5", "to 256");
    assert_refused(&grey, 1, "blur axis=0,2", "takes -2 to 1");
    assert_refused(&grey, 1, "blur axis=1,-1", "axis 1 twice");
    assert_refused(&grey, 1, "blur radius=1,2,3", "3 values for 2 axes");
    assert_refused(&grey, 1, "blur axis=0 sigma=1,2", "2 values for 1 axis");
    assert_refused(&(struct array){.type = {DTYPE_U8, 1, {4}}}, 1, "blur alpha=weighted", "takes an image");
    assert_refused(&(struct array){.type = {DTYPE_U8, 3, {4, 4, 4}}}, 1, "blur alpha=weighted axis=1,2",
                   "channels'");
    assert_refused(&(struct array){.type = {DTYPE_U8, 4, {2, 2, 2, 2}}}, 1, "blur axis=0,1,2,3 radius=200",
                   "2^34");
    assert_refused(&grey, 1, "blur border=mirror", "reflect101");
    assert_refused(&(struct array){.type = {DTYPE_U8, 0, {0}}}, 1, "blur", "[W], [H,W]");
    assert_refused(&(struct array){.type = {DTYPE_U8, 5, {1, 1, 1, 1, 1}}}, 1, "blur", "[N,H,W,C]");
    assert_refused(&(struct array){.type = {DTYPE_U8, 3, {9, 8, 7}}}, 1, "blur", "[N,H,W,1]");
    assert_refused(&(struct array){.type = {DTYPE_U8, 3, {9, 8, 0}}}, 1, "blur", "1 to 4");
    assert_refused(&(struct array){.type = {DTYPE_I64, 1, {9}}}, 1, "blur", "i64; it must be u8");
}

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_lines),
        cmocka_unit_test(defaults),
        cmocka_unit_test(constant_images_stay_constant),
        cmocka_unit_test(full_scale_stays_full_scale),
        cmocka_unit_test(one_wild_float_spoils_only_its_windows),
        cmocka_unit_test(floats_keep_their_whole_range),
        cmocka_unit_test(every_dtype_channel_count_and_border),
        cmocka_unit_test(every_u8_radius_across_tiles),
        cmocka_unit_test(integer_boxes_across_tiles),
        cmocka_unit_test(radius_1_on_rows_of_whole_vectors),
        cmocka_unit_test(wide_boxes_of_16_bit_stripes),
        cmocka_unit_test(unequal_boxes_on_long_rows),
        cmocka_unit_test(u8_gaussians_in_two_passes),
        cmocka_unit_test(random_shapes),
        cmocka_unit_test(radius_above_the_image),
        cmocka_unit_test(largest_radii),
        cmocka_unit_test(three_million_by_one),
        cmocka_unit_test(any_axes_of_any_rank),
        cmocka_unit_test(long_windows_along_one_axis),
        cmocka_unit_test(volumes),
        cmocka_unit_test(u8_gaussians_of_narrow_images),
        cmocka_unit_test(colours_weighted_by_alpha),
        cmocka_unit_test(known_weighted_pixels),
        cmocka_unit_test(more_than_2_to_the_31_samples),
        cmocka_unit_test(scratch_is_at_most_one_sum_a_sample),
        cmocka_unit_test(empty_images),
        cmocka_unit_test(refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
