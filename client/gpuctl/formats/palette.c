#include "client/gpuctl/formats/palette.h"

int palette_allocate(struct reading *reading, const struct palette *palette, uint64_t height, uint64_t width)
{
    struct image image = {DTYPE_U8, 1, height, width, 1};
    reading->has_palette = true;
    if (!reading->options->palette_indices) {
        for (unsigned i = 0; i < palette->count; i++)
            if (palette->colours[i][0] != palette->colours[i][1] ||
                palette->colours[i][1] != palette->colours[i][2])
                image.channels = 3;
        image.channels += palette->transparent != NO_TRANSPARENCY;
    }
    int code = reading_check_pixels(reading, &image);
    return code ? code : reading_allocate_image(reading, &image, 1);
}

void palette_apply(struct reading *reading, const struct palette *palette)
{
    struct image image;
    uint8_t *samples = reading->canvas;
    if (reading->options->palette_indices || !image_of_array(&reading->out->type, &image))
        return;
    /* From the back, so that no index is overwritten before it is read. */
    for (size_t i = image.height * image.width; i-- > 0;) {
        uint8_t index = samples[i], *pixel = samples + i * image.channels;
        pixel[0] = palette->colours[index][0];
        if (image.channels >= 3)
            memcpy(pixel, palette->colours[index], 3);
        if (image_has_alpha(&image))
            pixel[image.channels - 1] = index == palette->transparent ? 0 : UINT8_MAX;
    }
}
