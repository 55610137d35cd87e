#include "tests/unit/resize_reference.h"

#include <math.h>
#include <stdio.h>

static const char *const filters[] = {"bicubic", "bilinear", "lanczos", "box", "nearest"};
static const enum dtype wide_dtypes[] = {DTYPE_U16, DTYPE_I16, DTYPE_F32, DTYPE_F64};

static double full_scale(enum dtype dtype)
{
    return dtype == DTYPE_U16 ? UINT16_MAX : dtype == DTYPE_I16 ? INT16_MAX : 1;
}

/* Runs a random image of that shape against the reference. */
static void check(enum dtype dtype, int rank, const uint64_t *shape, struct resizing how)
{
    struct array x = array_random(dtype, rank, shape);
    uint64_t channels = shape[3];
    bool divides = how.weighted && channels % 2 == 0 && dtype != DTYPE_U8;
    double most = full_scale(dtype), least = dtype == DTYPE_I16 ? INT16_MIN : 0;
    for (uint64_t i = channels - 1; divides && i < array_count(&x.type); i += channels)
        array_set(&x, i, fminl(most, fabsl(array_get(&x, i))));
    if (how.box[2] == 0)
        how.box[2] = (float)shape[2], how.box[3] = (float)shape[1];

    char text[200], name[SHAPE_TEXT_SIZE];
    snprintf(text, sizeof text, "resize width=%d height=%d filter=%s alpha=%s box=%.9g,%.9g,%.9g,%.9g",
             how.width, how.height, how.filter, how.weighted ? "weighted" : "plain", how.box[0], how.box[1],
             how.box[2], how.box[3]);
    struct array result = run_step(&x, "%s", text), expected = resize_reference(&x, &how);
    assert_true(result.type.dtype == dtype && array_same_shape(&result.type, &expected.type));

    const double *values = expected.data;
    double tolerance = dtype == DTYPE_U8 ? 0 : dtype == DTYPE_F64 ? 1e-11 : dtype == DTYPE_F32 ? 1e-5 : 0.75;
    for (uint64_t i = 0; i < array_count(&result.type); i++) {
        if (divides && i % channels != channels - 1 && values[i | (channels - 1)] < most / 16)
            continue;
        double wanted = dtype_size(dtype) == 2 ? fmin(most, fmax(least, values[i])) : values[i];
        if (!(fabsl(array_get(&result, i) - wanted) <= tolerance))
            fail_msg("%s of %s %s: element %llu is %.9Lg, not %.9g", text, dtype_names[dtype],
                     shape_format(name, &x.type), (unsigned long long)i, array_get(&result, i), wanted);
    }
    array_free(&x), array_free(&result), array_free(&expected);
}

static int random_side(void)
{
    static const int limits[] = {3, 20, 70, 70, 150, 300};
    return random_below(5) ? 1 + (int)random_below(limits[random_below(6)]) : 16 << random_below(4);
}

static void check_random(enum dtype dtype)
{
    uint64_t sides[] = {random_side(), random_side()};
    struct resizing how = {random_side(), random_side(), filters[random_below(5)],
                           .weighted = random_below(2)};
    uint64_t parts = random_below(2) ? 1 : 7;
    for (int s = 0, boxed = (int)random_below(2); s < 2 && boxed; s++) {
        uint64_t low = random_below(sides[s] * parts), high = low + 1 + random_below(sides[s] * parts - low);
        how.box[s] = (float)low / (float)parts;
        how.box[s + 2] = (float)high / (float)parts;
        if (parts == 1 && random_below(3) == 0)
            *(s ? &how.height : &how.width) = (int)(high - low);
    }
    check(dtype, SHAPE(random_below(4) ? 1 : 3, sides[1], sides[0], 1 + random_below(4)), how);
}

static void test_random_u8(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(400); round++)
        check_random(DTYPE_U8);
}

static void test_random_wider_dtypes(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(240); round++)
        check_random(wide_dtypes[random_below(4)]);
}

/* Many blocks along a line, and more taps than a block holds at once. */
static void test_long_lines(void **state)
{
    (void)state;
    static const int lengths[][2] = {{4096, 2048}, {4099, 511}, {3000, 130}, {5000, 17},
                                     {20000, 1},   {700, 2801}, {3, 5000},   {2000, 1999}};
    for (int round = 0; round < harness_rounds(64); round++) {
        int from = lengths[round % 8][0], to = lengths[round % 8][1], other = round % 5 ? 3 : 67;
        enum dtype dtype = round % 3 ? DTYPE_U8 : wide_dtypes[random_below(4)];
        struct resizing how = {to, other + 1, filters[random_below(5)], .weighted = random_below(2)};
        if (round / 8 % 2 == 0) {
            check(dtype, SHAPE(1, other, from, 1 + random_below(4)), how);
            continue;
        }
        how.width = other + 1, how.height = to;
        check(dtype, SHAPE(1, from, other, 1 + random_below(4)), how);
    }
}

static void test_nearest_adds_up_its_step(void **state)
{
    (void)state;
    for (int round = 0; round < harness_rounds(200); round++) {
        /* Sizes in a simple ratio put many positions on the edge of a pixel. */
        int unit = 1 + (int)random_below(300), from = unit * 2 * (1 + (int)random_below(6));
        check(DTYPE_U16, SHAPE(1, 1, from, 1),
              (struct resizing){unit * (1 + (int)random_below(13)), 1, .filter = "nearest"});
    }
    check(DTYPE_U8, SHAPE(1, 1, 699050, 1), (struct resizing){1048575, 1, .filter = "nearest"});
}

static void assert_bytes(struct array x, const char *text, size_t first, const uint8_t *bytes, size_t count)
{
    struct array result = run_step(&x, "%s", text);
    assert_memory_equal((uint8_t *)result.data + first, bytes, count);
    array_free(&x), array_free(&result);
}

static void test_pillows_values(void **state)
{
    (void)state;
    assert_bytes(array_of(DTYPE_U8, SHAPE(1, 8), (uint8_t[8]){[3] = 240}), "resize width=2 filter=bilinear",
                 0, (uint8_t[]){43, 26}, 2);
    assert_bytes(array_of(DTYPE_U8, SHAPE(2, 2), (uint8_t[]){0, 255, 128, 128}), "resize width=4", 4,
                 (uint8_t[]){27, 69, 187, 229}, 4);
    assert_bytes(array_of(DTYPE_U8, SHAPE(1, 4), (uint8_t[]){0, 1, 2, 3}), "resize width=6 filter=nearest", 0,
                 (uint8_t[]){0, 1, 1, 2, 2, 3}, 6);
    struct array sevens = array_new(DTYPE_U8, SHAPE(1200, 1200));
    memset(sevens.data, 7, array_bytes(&sevens.type));
    assert_bytes(sevens, "resize width=3", 0, (uint8_t[]){7, 7, 7, 7, 7, 7, 7, 7, 7}, 9);
}

static void test_a_million_taps_keep_16_bits(void **state)
{
    (void)state;
    struct array x = array_new(DTYPE_U16, SHAPE(1, harness_rounds(1000003)));
    for (uint64_t i = 0; i < array_count(&x.type); i++)
        array_set(&x, i, 65001);
    struct array result = run_step(&x, "resize width=1 filter=box");
    assert_int_equal(array_get(&result, 0), 65001);
    array_free(&x), array_free(&result);
}

static void test_nan_and_infinity_stay_within_their_taps(void **state)
{
    (void)state;
    struct array x = array_new(DTYPE_F32, SHAPE(3, 8));
    array_set(&x, 8, NAN), array_set(&x, 15, INFINITY);
    struct array result = run_step(&x, "resize width=4 height=3 filter=bilinear");
    for (int i = 0; i < 12; i++)
        assert_true(i == 4 ? isnan(array_get(&result, i)) : array_get(&result, i) == (i == 7 ? INFINITY : 0));
    array_free(&x), array_free(&result);
}

static void test_sizes(void **state)
{
    (void)state;
    static const struct {
        const char *step;
        uint64_t width, height;
    } cases[] = {
        {"resize width=100", 100, 75},
        {"resize height=100", 133, 100},
        {"resize width=6", 6, 4},
        {"resize width=10", 10, 8},
        {"resize width=1 box=0,0,400,10", 1, 1},
        {"resize width=100 height=100 fit=within", 100, 75},
        {"resize width=1000 height=600 fit=within", 800, 600},
        {"resize width=1000 height=600 fit=shrink", 400, 300},
        {"resize width=1000 height=150 fit=shrink", 200, 150},
        {"resize width=99 height=99 fit=shrink box=0,0,10.75,20", 10, 20},
        {"resize width=50 height=70 fit=cover", 50, 70},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct array_type result =
            planned((struct array_type){DTYPE_U8, 2, {300, 400}}, cases[i].step).result;
        if (result.shape[1] != cases[i].width || result.shape[0] != cases[i].height)
            fail_msg("%s gave %d by %d", cases[i].step, (int)result.shape[1], (int)result.shape[0]);
    }
}

static void test_refusals(void **state)
{
    (void)state;
    struct array x = {.type = {DTYPE_U8, 3, {30, 40, 3}}};
    assert_refused(&x, 1, "resize", "a width, a height or both");
    assert_refused(&x, 1, "resize width=0", "1048576");
    assert_refused(&x, 1, "resize height=1048577", "1048576");
    assert_refused(&x, 1, "resize height=1048576", "the width would be 1398101; it may be at most 1048576");
    assert_refused(&x, 1, "resize width=9 box=0,0,1e-40,30", "at most 1048576");
    assert_refused(&x, 1, "resize width=9 fit=cover", "fit cover needs both");
    assert_refused(&x, 1, "resize width=9 box=0,0,40.5,30", "within 0 to 40");
    assert_refused(&x, 1, "resize width=9 box=0,7,40,7", "from 7 to 7 top to bottom");
    assert_refused(&x, 1, "resize width=9 box=-1,0,40,30", "box");
    assert_refused(&x, 1, "resize width=9 box=nan,0,40,30", "box");
    assert_refused(&x, 1, "resize width=9 box=0,0,40", "4");
    assert_refused(&x, 1, "resize width=9 box=5", "4");
    assert_refused(&(struct array){.type = {DTYPE_U8, 2, {0, 4}}}, 1, "resize width=9", "height is 0");
    assert_refused(&(struct array){.type = {DTYPE_U8, 2, {1, 1 << 25}}}, 1, "resize width=9",
                   "1 to 16777216");
    assert_refused(&(struct array){.type = {DTYPE_I32, 2, {4, 4}}}, 1, "resize width=9", "dtype is i32");
    assert_refused(&(struct array){.type = {DTYPE_U8, 1, {4}}}, 1, "resize width=9", "[H,W]");
}

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pillows_values),
        cmocka_unit_test(test_random_u8),
        cmocka_unit_test(test_random_wider_dtypes),
        cmocka_unit_test(test_long_lines),
        cmocka_unit_test(test_nearest_adds_up_its_step),
        cmocka_unit_test(test_a_million_taps_keep_16_bits),
        cmocka_unit_test(test_nan_and_infinity_stay_within_their_taps),
        cmocka_unit_test(test_sizes),
        cmocka_unit_test(test_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
