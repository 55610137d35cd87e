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
        image.channels += palette->has_alpha;
    }
    int code = reading_check_pixels(reading, &image);
    return code ? code : reading_allocate_image(reading, &image, 1);
}

void palette_expand(const struct palette *palette, const struct image *image, uint8_t *samples)
{
    size_t channels = image->channels;
    /* From the back, so that no index is overwritten before it is read. */
    for (size_t i = image->height * image->width; i-- > 0;) {
        uint8_t index = samples[i], *pixel = samples + i * channels;
        if (channels >= 3)
            memcpy(pixel, palette->colours[index], 3);
        else
            pixel[0] = palette->colours[index][0];
        if (channels % 2 == 0)
            pixel[channels - 1] = UINT8_MAX - palette->transparency[index];
    }
}

void palette_apply(struct reading *reading, const struct palette *palette)
{
    struct image image;
    if (!reading->options->palette_indices && image_of_array(&reading->out->type, &image))
        palette_expand(palette, &image, reading->canvas);
}
