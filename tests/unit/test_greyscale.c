#include "tests/unit/greyscale_reference.h"
#include "tests/unit/harness.h"

#include <math.h>

static const struct {
    enum dtype dtype;
    double lowest, highest, tolerance;
} kinds[] = {
    {DTYPE_U8, 0, 255, 0},   {DTYPE_U16, 0, 65535, 0}, {DTYPE_I16, -32768, 32767, 0},
    {DTYPE_F32, 0, 0, 1e-6}, {DTYPE_F64, 0, 0, 1e-14},
};

static const struct {
    const char *text;
    double rgb[3];
} weightings[] = {
    {"bt601", {0.299, 0.587, 0.114}},
    {"bt709", {0.2126, 0.7152, 0.0722}},
    {"1,1,1", {1, 1, 1}},                         /* clamps, and passes 32 bits */
    {"0.00002,0.00002,0", {0.00002, 0.00002, 0}}, /* leaves blue -1 */
    {"0,0,1", {0, 0, 1}},
};

enum { KINDS = sizeof kinds / sizeof kinds[0], WEIGHTINGS = sizeof weightings / sizeof weightings[0] };

static void assert_greys(const struct array *x, const char *options, const void *expected)
{
    struct array grey = run_step(x, "greyscale %s", options);
    assert_memory_equal(grey.data, expected, array_bytes(&grey.type));
    array_free(&grey);
}

static void known_colours(void **state)
{
    (void)state;
    uint8_t rgb[] = {255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 255, 255, 1, 1, 1};
    uint8_t rgba[] = {255, 0, 0, 0, 0, 255, 0, 9, 0, 0, 255, 128, 255, 255, 255, 0, 1, 1, 1, 255};
    struct array images[] = {array_of(DTYPE_U8, SHAPE(1, 5, 3), rgb),
                             array_of(DTYPE_U8, SHAPE(1, 5, 4), rgba)};
    assert_greys(&images[1], "alpha=keep", (uint8_t[]){76, 0, 150, 9, 29, 128, 255, 0, 1, 255});
    for (int i = 0; i < 2; i++) {
        assert_greys(&images[i], "", (uint8_t[]){76, 150, 29, 255, 1});
        assert_greys(&images[i], "order=bgr", (uint8_t[]){29, 150, 76, 255, 1});
        array_free(&images[i]);
    }
}

static void standard_weights_in_fixed_point(void **state)
{
    (void)state;
    struct array x = array_of(DTYPE_U16, SHAPE(3, 1, 3), (uint16_t[]){32768, 0, 0, 0, 32768, 0, 0, 0, 32768});
    assert_greys(&x, "weights=bt601", (uint16_t[]){9798, 19235, 3735});
    assert_greys(&x, "weights=bt709", (uint16_t[]){6966, 23436, 2366});
    array_free(&x);
}

static void check_pixels(const struct array *x, int kind, int weighting, bool bgr, bool keep, uint64_t stride)
{
    struct array grey = run_step(x, "greyscale weights=%s order=%s alpha=%s", weightings[weighting].text,
                                 bgr ? "bgr" : "rgb", keep ? "keep" : "drop");
    uint64_t from = x->type.shape[x->type.rank - 1], to = keep && from % 2 == 0 ? 2 : 1;
    uint64_t pixels = array_count(&x->type) / from;
    assert_int_equal(grey.type.dtype, x->type.dtype);
    assert_int_equal(array_count(&grey.type), pixels * to);
    for (uint64_t i = (pixels - 1) % stride; i < pixels; i += stride) {
        double expected = array_get(x, i * from), rgb[3];
        if (from >= 3) {
            const double *weights = weightings[weighting].rgb;
            for (int c = 0; c < 3; c++)
                rgb[c] = array_get(x, i * from + (bgr ? 2 - c : c));
            expected =
                dtype_is_float(x->type.dtype)
                    ? greyscale_reference_float(weights, rgb)
                    : greyscale_reference_integer(weights, rgb, kinds[kind].lowest, kinds[kind].highest);
        }
        if (!(fabsl(array_get(&grey, i * to) - expected) <= kinds[kind].tolerance))
            fail_msg("%s pixel %zu of %zu channels, weights %s: %Lg, not %g", dtype_names[x->type.dtype], i,
                     from, weightings[weighting].text, array_get(&grey, i * to), expected);
        if (to == 2)
            assert_true(array_get(&grey, i * 2 + 1) == array_get(x, i * from + from - 1));
    }
    array_free(&grey);
}

static void random_images(void **state)
{
    (void)state;
    for (int round = 0; round < KINDS * 8 * harness_rounds(WEIGHTINGS); round++) {
        int kind = round % KINDS, layout = round / KINDS % 8;
        uint64_t side = round % 13 == 0 ? 300 : 24;
        struct array x = array_random(kinds[kind].dtype, SHAPE(1 + random_below(3), 1 + random_below(side),
                                                               1 + random_below(side), 1 + layout / 2));
        check_pixels(&x, kind, round / KINDS / 8, random_below(2), layout % 2, 1);
        array_free(&x);
    }
}

static void extreme_sizes(void **state)
{
    (void)state;
    const uint64_t shapes[][3] = {{1, 1, 3}, {1, 3000000, 3}, {3000000, 1, 4}};
    for (int i = 0; i < 3; i++) {
        struct array x = array_random(DTYPE_U8, 3, shapes[i]);
        check_pixels(&x, 0, 0, false, false, 101);
        array_free(&x);
    }
}

static void more_than_2_to_the_32_samples(void **state)
{
    (void)state;
    if (!harness_huge())
        skip();
    struct array x = array_new(DTYPE_U8, SHAPE(32769, 32771, 4));
    const uint64_t stride = 1000003, pixels = array_count(&x.type) / 4;
    for (uint64_t i = (pixels - 1) % stride; i < pixels; i += stride)
        ((uint32_t *)x.data)[i] = (uint32_t)random_u64();
    check_pixels(&x, 0, 0, false, false, stride);
    array_free(&x);
}

static void result_shapes(void **state)
{
    (void)state;
    static const struct {
        struct array_type x;
        const char *step, *shape;
    } cases[] = {
        {{DTYPE_U8, 2, {5, 3}}, "grayscale alpha=keep", "[5,3]"},
        {{DTYPE_U8, 3, {5, 6, 1}}, "greyscale", "[5,6]"},
        {{DTYPE_U8, 3, {5, 6, 2}}, "greyscale", "[5,6]"},
        {{DTYPE_U8, 3, {5, 6, 2}}, "greyscale alpha=keep", "[5,6,2]"},
        {{DTYPE_U8, 3, {5, 6, 3}}, "greyscale alpha=keep", "[5,6]"},
        {{DTYPE_U8, 3, {5, 6, 4}}, "greyscale alpha=keep", "[5,6,2]"},
        {{DTYPE_U8, 3, {0, 6, 4}}, "greyscale", "[0,6]"},
        {{DTYPE_U8, 4, {2, 5, 6, 3}}, "greyscale", "[2,5,6,1]"},
        {{DTYPE_U8, 4, {2, 5, 6, 4}}, "greyscale alpha=keep", "[2,5,6,2]"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char shape[SHAPE_TEXT_SIZE];
        struct array x = array_random(DTYPE_U8, cases[i].x.rank, cases[i].x.shape);
        struct array grey = run_step(&x, "%s", cases[i].step);
        assert_string_equal(shape_format(shape, &grey.type), cases[i].shape);
        array_free(&grey);
        array_free(&x);
    }
}

static void refusals(void **state)
{
    (void)state;
    const struct array rgb = {.type = {DTYPE_U8, 3, {2, 2, 3}}};
    assert_refused(&rgb, 1, "greyscale weights=bt2020", "bt601");
    assert_refused(&rgb, 1, "greyscale weights=0.5,0.5", "3 numbers");
    assert_refused(&rgb, 1, "greyscale weights=0.5,1.5,0", "from 0 to 1");
    assert_refused(&rgb, 1, "greyscale order=gbr", "bgr");
    assert_refused(&(struct array){.type = {DTYPE_U8, 1, {3}}}, 1, "greyscale", "[3]; it must be [H,W]");
    assert_refused(&(struct array){.type = {DTYPE_U8, 3, {2, 2, 5}}}, 1, "greyscale", "1 to 4");
    assert_refused(&(struct array){.type = {DTYPE_I32, 3, {2, 2, 3}}}, 1, "greyscale", "i32; it must be u8");
}

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_colours),
        cmocka_unit_test(standard_weights_in_fixed_point),
        cmocka_unit_test(random_images),
        cmocka_unit_test(extreme_sizes),
        cmocka_unit_test(more_than_2_to_the_32_samples),
        cmocka_unit_test(result_shapes),
        cmocka_unit_test(refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
