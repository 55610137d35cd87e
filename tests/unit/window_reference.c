#include "tests/unit/window_reference.h"

#include <math.h>
#include <stdio.h>

enum { SAMPLED_VALUES = 60000, MIN_SAMPLES = 24 };

/* Small numbers are as likely as large ones. */
static int random_size(int most)
{
    return (int)pow(most + 1, (double)random_below(1000) / 1000);
}

struct window_case window_case_random(int max_volume)
{
    struct window_case test = {.border = (enum border)random_below(BORDER_ZERO + 1)};
    int rank = random_below(8) ? 1 + (int)random_below(3) : 4 + (int)random_below(5), room = 12000;
    uint64_t shape[ARRAY_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        int place = (int)random_below((uint64_t)axis + 1), other = (int)random_below((uint64_t)axis + 1);
        int size = random_size(rank > 3 ? (int)smaller(5, (uint64_t)room) : room);
        room /= size;
        shape[axis] = shape[other];
        shape[other] = (uint64_t)size;
        test.axes[axis] = test.axes[place];
        test.axes[place] = axis;
    }
    test.axis_count = 1 + (int)random_below((uint64_t)rank);
    for (int place = 0; place < test.axis_count; place++) {
        test.lengths[place] =
            random_size(random_below(2) ? max_volume : (int)smaller(12, (uint64_t)max_volume));
        max_volume /= test.lengths[place];
    }
    test.x = array_random((enum dtype)random_below(C_DTYPE_COUNT), rank, shape);
    return test;
}

void sprinkle_specials(struct array *array)
{
    static const long double specials[] = {NAN, NAN, -NAN, INFINITY, -INFINITY};
    for (int left = random_size(40); left > 0 && dtype_is_float(array->type.dtype); left--)
        array_set(array, random_below(array_count(&array->type)), specials[random_below(5)]);
}

int window_volume(const struct window_case *test)
{
    int volume = 1;
    for (int place = 0; place < test->axis_count; place++)
        volume *= test->lengths[place];
    return volume;
}

uint64_t sample_count(const struct window_case *test)
{
    uint64_t budget = SAMPLED_VALUES * (harness_backend() == BACKEND_CUDA ? 4 : 1);
    return smaller(array_count(&test->x.type),
                   larger(MIN_SAMPLES, budget / (uint64_t)(window_volume(test) + 8)));
}

uint64_t sample_index(const struct window_case *test, uint64_t nth)
{
    const struct array_type *type = &test->x.type;
    if (sample_count(test) == array_count(type))
        return nth;
    uint64_t index = 0;
    for (int axis = 0; axis < type->rank; axis++) {
        uint64_t size = type->shape[axis], choice = random_below(6);
        uint64_t at = random_below(choice < 2 ? smaller(size, 4) : size);
        index = index * size + (choice ? at : size - 1 - at);
    }
    return index;
}

static int64_t source_of(enum border border, int64_t at, int64_t size)
{
    if (at >= 0 && at < size)
        return at;
    if (border == BORDER_INSIDE || border == BORDER_ZERO)
        return -1;
    if (border == BORDER_REPLICATE || size == 1)
        return at < 0 ? 0 : size - 1;
    int64_t period = border == BORDER_WRAP ? size : border == BORDER_REFLECT ? 2 * size : 2 * size - 2;
    at = (at % period + period) % period;
    return at < size ? at : period - at - (border == BORDER_REFLECT);
}

static int add_values(const struct window_case *test, int place, int64_t index, long double *values)
{
    if (index < 0 && test->border == BORDER_INSIDE)
        return 0;
    if (place == test->axis_count) {
        *values = index < 0 ? 0 : array_get(&test->x, (uint64_t)index);
        return 1;
    }
    int64_t stride = 1, size = (int64_t)test->x.type.shape[test->axes[place]];
    for (int axis = test->axes[place] + 1; axis < test->x.type.rank; axis++)
        stride *= (int64_t)test->x.type.shape[axis];
    int64_t at = index / stride % size;
    int count = 0;
    for (int step = 0; step < test->lengths[place]; step++) {
        int64_t source = source_of(test->border, at - test->befores[place] + step, size);
        count += add_values(test, place + 1, index < 0 || source < 0 ? -1 : index + (source - at) * stride,
                            values + count);
    }
    return count;
}

int window_values(const struct window_case *test, uint64_t index, long double *values)
{
    return add_values(test, 0, (int64_t)index, values);
}

static long double stored(long double value, enum dtype dtype)
{
    if (dtype_is_float(dtype))
        return dtype == DTYPE_F32 ? (float)value : (double)value;
    long double span = ldexpl(1, 8 * (int)dtype_size(dtype)), least = dtype_is_signed(dtype) ? -span / 2 : 0;
    return isnan(value) ? 0 : fminl(fmaxl(rintl(value), least), least + span - 1);
}

void assert_element(const struct array *result, uint64_t index, long double wanted, long double tolerance,
                    const struct window_case *test, const char *text)
{
    enum dtype dtype = result->type.dtype;
    long double got = array_get(result, index);
    tolerance = isfinite(wanted) ? tolerance : 0;
    if (got >= stored(wanted - tolerance, dtype) && got <= stored(wanted + tolerance, dtype))
        return;
    if (isnan(got) && isnan(wanted) && !signbit(got))
        return;
    char shape[SHAPE_TEXT_SIZE];
    fail_msg("%.300s on %s %s: element %lu is %.21Lg, not %.21Lg", text, dtype_names[test->x.type.dtype],
             shape_format(shape, &test->x.type), index, got, wanted);
}

void append_list(char *text, const char *name, const int *numbers, int count)
{
    text += strlen(text);
    text += sprintf(text, " %s=", name);
    for (int i = 0; i < count; i++)
        text += sprintf(text, i ? ",%d" : "%d", numbers[i]);
}
