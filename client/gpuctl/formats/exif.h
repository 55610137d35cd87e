#pragma once

#include <stddef.h>
#include <stdint.h>

/* The orientation, 1 to 8, in an EXIF block with or without its "Exif" prefix. 1 if it has none or is
 * damaged, since the picture itself is still good. */
int exif_orientation(const uint8_t *data, size_t size);
