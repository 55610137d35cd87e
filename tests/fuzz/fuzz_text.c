#include "tests/fuzz/round_trip.h"

/* The length picks the --column. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const columns[] = {NULL, "x", "2", "x,1,x"};
    read_and_round_trip(data, size, "a.csv", &(struct read_options){.columns = columns[size % 4]},
                        FORMAT_TEXT);
    return 0;
}
