#include "tests/fuzz/round_trip.h"

/* Any picture, perhaps in gzip. The length picks the --palette. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct read_options options = {.max_pixels = 1 << 14, .palette_indices = size % 2};
    read_and_round_trip(data, size, "a.png", &options, FORMAT_TIFF);
    return 0;
}
