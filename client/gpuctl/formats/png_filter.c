#include "client/gpuctl/formats/png_filter.h"

#include <string.h>

/* Up to eight bytes at a time, widened so that their differences fit. */
typedef int16_t lanes __attribute__((vector_size(16)));
typedef uint8_t narrow_lanes __attribute__((vector_size(8)));

#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE lanes load(const uint8_t *bytes, size_t count)
{
    uint64_t word = 0;
    memcpy(&word, bytes, count);
    return __builtin_convertvector((narrow_lanes)word, lanes);
}

ALWAYS_INLINE void store(uint8_t *bytes, lanes values, size_t count)
{
    uint64_t word = (uint64_t) __builtin_convertvector(values, narrow_lanes);
    memcpy(bytes, &word, count);
}

ALWAYS_INLINE lanes magnitude(lanes values)
{
    lanes sign = values >> 15;
    return (values ^ sign) - sign;
}

ALWAYS_INLINE lanes choose(lanes mask, lanes if_set, lanes if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

ALWAYS_INLINE lanes predict(enum row_filter filter, lanes left, lanes up, lanes corner)
{
    if (filter == FILTER_SUB)
        return left;
    if (filter == FILTER_AVERAGE)
        return (left + up) >> 1;
    lanes to_left = magnitude(up - corner), to_up = magnitude(left - corner);
    lanes to_corner = magnitude(left + up - corner - corner);
    return choose((to_left > to_up) | (to_left > to_corner), choose(to_up > to_corner, corner, up), left);
}

ALWAYS_INLINE void subtract(uint8_t *out, enum row_filter filter, const uint8_t *row, const uint8_t *above,
                            size_t pixel_size, size_t count)
{
    lanes left = load(row - pixel_size, count), corner = load(above - pixel_size, count);
    store(out, load(row, count) - predict(filter, left, load(above, count), corner), count);
}

void filter_row(uint8_t *restrict filtered, enum row_filter filter, const uint8_t *row, const uint8_t *above,
                size_t size, size_t pixel_size)
{
    *filtered++ = filter;
    if (filter == FILTER_NONE) {
        memcpy(filtered, row, size);
    } else if (filter == FILTER_UP) {
        for (size_t i = 0; i < size; i++)
            filtered[i] = row[i] - above[i];
    } else {
        lanes none = {0};
        store(filtered, load(row, pixel_size) - predict(filter, none, load(above, pixel_size), none),
              pixel_size);
        size_t i = pixel_size;
        for (; i + 8 <= size; i += 8)
            subtract(filtered + i, filter, row + i, above + i, pixel_size, 8);
        subtract(filtered + i, filter, row + i, above + i, pixel_size, size - i);
    }
}

/* Each pixel needs the one before it, so the lanes hold one pixel; those past it compute junk that the next
 * store overwrites. */
ALWAYS_INLINE void add_predictions(uint8_t *row, enum row_filter filter, const uint8_t *residue,
                                   const uint8_t *above, size_t size, size_t pixel_size)
{
    lanes left = {0}, corner = {0};
    size_t i = 0;
    for (; i + 8 <= size; i += pixel_size) {
        lanes up = load(above + i, 8);
        left = (load(residue + i, 8) + predict(filter, left, up, corner)) & 0xff;
        corner = up;
        store(row + i, left, 8);
    }
    for (; i < size; i += pixel_size) {
        lanes up = load(above + i, pixel_size);
        left = (load(residue + i, pixel_size) + predict(filter, left, up, corner)) & 0xff;
        corner = up;
        store(row + i, left, pixel_size);
    }
}

bool unfilter_row(uint8_t *restrict row, const uint8_t *filtered, const uint8_t *above, size_t size,
                  size_t pixel_size)
{
    const uint8_t *residue = filtered + 1;
    switch (filtered[0]) {
    case FILTER_NONE:
        memcpy(row, residue, size);
        return true;
    case FILTER_SUB:
        add_predictions(row, FILTER_SUB, residue, above, size, pixel_size);
        return true;
    case FILTER_UP:
        for (size_t i = 0; i < size; i++)
            row[i] = residue[i] + above[i];
        return true;
    case FILTER_AVERAGE:
        add_predictions(row, FILTER_AVERAGE, residue, above, size, pixel_size);
        return true;
    case FILTER_PAETH:
        add_predictions(row, FILTER_PAETH, residue, above, size, pixel_size);
        return true;
    default:
        return false;
    }
}
