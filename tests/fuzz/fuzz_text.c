#include "tests/fuzz/round_trip.h"

/* The length picks the --column and --header. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const columns[] = {NULL, "x", "2", "x,1,x", "all", "2-,1-2", NULL};
    struct read_options options = {.columns = columns[size % 7], .header = size % 3};
    read_and_round_trip(data, size, "a.csv", &options, FORMAT_TEXT);
    return 0;
}
