#include "tests/fuzz/round_trip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_and_round_trip(data, size, "a.npy", &(struct read_options){0}, FORMAT_NPY);
    return 0;
}
