/* What the fuzzers of the file readers check. */
#pragma once

#include "client/gpuctl/formats/formats.h"

/* Reads the bytes. Aborts if a message is unfit for a terminal, or if an array that was read does not come
 * back the same from `format`. */
void read_and_round_trip(const uint8_t *data, size_t size, const char *name,
                         const struct read_options *options, enum file_format format);
