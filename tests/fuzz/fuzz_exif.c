#include "client/gpuctl/formats/exif.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int orientation = exif_read(&(struct metadata){0}, data, size);
    if (orientation < 1 || orientation > 8)
        abort();
    return 0;
}
