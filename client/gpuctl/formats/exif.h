#pragma once

#include "client/gpuctl/formats/metadata.h"

/* Reads an EXIF block, with or without its "Exif" prefix. Its resolution is taken unless the file has one
 * with a unit. Returns the orientation, 1 to 8: 1 if it has none or is damaged, since the picture is still
 * good. */
int exif_read(struct metadata *metadata, const uint8_t *data, size_t size);
