/* Files that hold another: gzip and NumPy's .npz. */
#pragma once

#include "client/gpuctl/formats/codec.h"

struct unpacked {
    const uint8_t *data;
    size_t size;
    uint8_t *memory; /* for the caller to free, also after a failure; NULL if `data` lies in the file */
};

int unpack_gzip(struct reading *reading, struct unpacked *content);

/* Finds the one .npy file in a zip archive, or the one that --array names. */
int unpack_npz(struct reading *reading, struct unpacked *content);

/* The most bytes that a file may unpack to: as many as the largest picture has in RGBA. */
static inline uint64_t unpacked_limit(const struct reading *reading)
{
    return 4 * reading_max_pixels(reading) + FREE_WORK_PER_BYTE * reading->size;
}

static inline int unpacks_too_far(const struct reading *reading)
{
    return error_set(reading->err, ERR_TOO_LARGE,
                     "the file unpacks to more than %" PRIu64
                     " bytes; --max-pixels raises that limit by 4 bytes a pixel",
                     unpacked_limit(reading));
}
