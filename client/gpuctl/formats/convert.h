/* Fitting an image into a format that cannot hold it as it is. */
#pragma once

#include "client/gpuctl/formats/codec.h"

/* The nearest image that the format holds. */
struct image image_for_format(enum file_format format, const struct image *image,
                              const struct origin *origin);

/* Fills in the writing's image, maxval and metadata, and notes what is lost. If the samples had to change,
 * `*converted` is their new memory, for the caller to free. */
int convert_for_format(struct writing *writing, void **converted);
