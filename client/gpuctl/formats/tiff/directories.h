/* What must be known of a TIFF file's directories before libtiff loads them, and what they say beside the
 * samples. */
#pragma once

#include "client/gpuctl/formats/tiff/page.h"
#include "client/gpuctl/formats/tiff/stack.h"

/* Refuses fields that are cut off, which libtiff would do without, and directories that would take too long.
 */
int tiff_check_directories(struct reading *reading, struct ifd first);

/* Fills the origin from the first page. */
int tiff_describe_origin(struct reading *reading, const struct ifd *first, const struct tiff_page *page,
                         struct stack_layout *layout);

/* The make of raw photo that the file is, or NULL. */
const char *tiff_raw_photo_kind(const struct ifd *first);
