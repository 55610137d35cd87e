/* PNG's row filters. A filtered row is the filter's number and then `size` bytes; `above` is the row before,
 * or zeros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum row_filter { FILTER_NONE, FILTER_SUB, FILTER_UP, FILTER_AVERAGE, FILTER_PAETH, FILTER_COUNT };

void filter_row(uint8_t *restrict filtered, enum row_filter filter, const uint8_t *row, const uint8_t *above,
                size_t size, size_t pixel_size);

/* False if the filter's number is not one. */
bool unfilter_row(uint8_t *restrict row, const uint8_t *filtered, const uint8_t *above, size_t size,
                  size_t pixel_size);
