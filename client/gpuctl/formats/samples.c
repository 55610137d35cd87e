#include "client/gpuctl/formats/samples.h"

#include "protocol/half.h"

#include <math.h>
#include <sys/mman.h>

void *allocate_bulk(size_t size)
{
    enum { HUGE_PAGE = 2 << 20 };
    if (size < 2 * HUGE_PAGE)
        return malloc(size);
    size_t whole_pages = (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    void *memory = aligned_alloc(HUGE_PAGE, whole_pages);
    if (memory)
        madvise(memory, whole_pages, MADV_HUGEPAGE);
    return memory;
}

#define SWAP_EACH(bits)                                                                                      \
    for (size_t i = 0; i < count; i++) {                                                                     \
        uint##bits##_t sample;                                                                               \
        memcpy(&sample, (const char *)from + i * sizeof sample, sizeof sample);                              \
        sample = __builtin_bswap##bits(sample);                                                              \
        memcpy((char *)to + i * sizeof sample, &sample, sizeof sample);                                      \
    }

void swap_bytes(void *to, const void *from, size_t count, size_t sample_size)
{
    if (sample_size == 2) {
        SWAP_EACH(16)
    } else if (sample_size == 4) {
        SWAP_EACH(32)
    } else if (sample_size == 8) {
        SWAP_EACH(64)
    } else {
        memmove(to, from, count);
    }
}

void swap_red_blue(void *samples, size_t pixels, size_t channels, size_t sample_size)
{
    size_t step = channels * sample_size;
    for (size_t byte = 0; byte < sample_size; byte++) {
        uint8_t *red = (uint8_t *)samples + byte;
        for (size_t i = 0; i < pixels * step; i += step) {
            uint8_t first = red[i];
            red[i] = red[i + 2 * sample_size];
            red[i + 2 * sample_size] = first;
        }
    }
}

static inline void gather(char *to, const char *from, ptrdiff_t step, size_t count, size_t item_size)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * item_size, from + (ptrdiff_t)i * step, item_size);
}

/* A constant size turns each memcpy into a move or two. */
static void gather_any(char *to, const char *from, ptrdiff_t step, size_t count, size_t item_size)
{
    switch (item_size) {
    case 1:
        gather(to, from, step, count, 1);
        break;
    case 2:
        gather(to, from, step, count, 2);
        break;
    case 3:
        gather(to, from, step, count, 3);
        break;
    case 4:
        gather(to, from, step, count, 4);
        break;
    case 8:
        gather(to, from, step, count, 8);
        break;
    default:
        gather(to, from, step, count, item_size);
    }
}

void copy_strided(void *to, size_t to_row, const void *from, ptrdiff_t from_row, ptrdiff_t from_column,
                  size_t rows, size_t columns, size_t item_size)
{
    enum { TILE = 64 }; /* so that a transposition stays in the cache */
    if (from_column == (ptrdiff_t)item_size) {
        for (size_t y = 0; y < rows; y++)
            memcpy((char *)to + y * to_row, (const char *)from + (ptrdiff_t)y * from_row,
                   columns * item_size);
        return;
    }
    for (size_t top = 0; top < rows; top += TILE) {
        for (size_t x = 0; x < columns; x += TILE) {
            size_t count = columns - x < TILE ? columns - x : TILE;
            for (size_t y = top; y < rows && y < top + TILE; y++)
                gather_any((char *)to + y * to_row + x * item_size,
                           (const char *)from + (ptrdiff_t)y * from_row + (ptrdiff_t)x * from_column,
                           from_column, count, item_size);
        }
    }
}

struct image image_upright(const struct image *stored, int orientation)
{
    struct image upright = *stored;
    if (orientation >= 5) {
        upright.width = stored->height;
        upright.height = stored->width;
    }
    return upright;
}

void copy_upright(void *to, const void *from, const struct image *stored, int orientation)
{
    ptrdiff_t right = image_pixel_bytes(stored), down = image_row_bytes(stored);
    const char *corner = from;
    if (orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8) {
        corner += down - right;
        right = -right;
    }
    if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {
        corner += (stored->height - 1) * down;
        down = -down;
    }
    struct image upright = image_upright(stored, orientation);
    bool transposed = orientation >= 5;
    copy_strided(to, image_row_bytes(&upright), corner, transposed ? right : down, transposed ? down : right,
                 upright.height, upright.width, image_pixel_bytes(stored));
}

double sample_value(const void *samples, size_t index, enum dtype dtype)
{
#define LOAD(id, name, type)                                                                                 \
    case id: {                                                                                               \
        type sample;                                                                                         \
        memcpy(&sample, (const char *)samples + index * sizeof sample, sizeof sample);                       \
        return (double)sample;                                                                               \
    }
    switch (dtype) {
        FOR_EACH_DTYPE(LOAD)
    default: {
        float wide;
        widen_halves(&wide, (const char *)samples + index * dtype_size(dtype), 1, dtype);
        return wide;
    }
    }
}

/* From the back, so that no half is overwritten before it is read. */
void widen_halves(float *to, const void *from, size_t count, enum dtype dtype)
{
    while (count-- > 0) {
        uint16_t half;
        memcpy(&half, (const char *)from + count * sizeof half, sizeof half);
        to[count] = dtype == DTYPE_F16 ? f32_of_f16(half) : f32_of_bf16(half);
    }
}

double dtype_full_scale(enum dtype dtype)
{
    return dtype_is_float(dtype) ? 1 : ldexp(1, 8 * dtype_size(dtype) - dtype_is_signed(dtype)) - 1;
}

unsigned greatest_sample(const void *samples, size_t count, enum dtype dtype)
{
    const uint8_t *narrow = samples;
    uint16_t greatest = 0;
    for (size_t i = 0; dtype == DTYPE_U8 && i < count; i++)
        greatest = narrow[i] > greatest ? narrow[i] : greatest;
    for (size_t i = 0; dtype == DTYPE_U16 && i < count; i++) {
        uint16_t wide;
        memcpy(&wide, narrow + i * sizeof wide, sizeof wide);
        greatest = wide > greatest ? wide : greatest;
    }
    return greatest;
}
