/* TIFF's colour spaces. */
#pragma once

#include "client/gpuctl/formats/tiff/page.h"

/* Sets the page's `conversion`, and the `image` that it gives. */
int tiff_choose_colours(const struct tiff_file *file, struct tiff_page *page, struct error *err);

/* `stored` is `samples` if they have as many channels. */
int tiff_convert_colours(struct tiff_file *file, const struct tiff_page *page, const void *stored,
                         void *samples, struct error *err);
