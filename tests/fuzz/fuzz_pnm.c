#include "tests/fuzz/round_trip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_and_round_trip(data, size, "a.pnm", &(struct read_options){0}, FORMAT_PNM);
    return 0;
}
