/* WebP, through libwebp. */
#include "client/gpuctl/formats/codec.h"
#include "client/gpuctl/formats/exif.h"

#include <webp/decode.h>
#include <webp/encode.h>
#include <webp/mux.h>

enum { BITSTREAM_LOSSLESS = 2, LOSSLESS_QUALITY = 100 };

static int corrupt(struct reading *reading)
{
    return bad_file(reading->err, "the WebP file is truncated or corrupt");
}

/* Decodes a bitstream into the canvas, from the pixel at `left` and `top`. */
static int decode(struct reading *reading, const struct image *image, WebPData bitstream, size_t left,
                  size_t top)
{
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(bitstream.bytes, bitstream.size, &features) != VP8_STATUS_OK ||
        left + features.width > image->width || top + features.height > image->height)
        return corrupt(reading);
    reading->out->origin.lossless = features.format == BITSTREAM_LOSSLESS;
    size_t row_bytes = image_row_bytes(image), start = top * row_bytes + left * image->channels;
    uint8_t *decoded = (image->channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto)(
        bitstream.bytes, bitstream.size, (uint8_t *)reading->canvas + start, image_page_bytes(image) - start,
        (int)row_bytes);
    return decoded ? 0 : corrupt(reading);
}

static int decode_first_frame(struct reading *reading, const struct image *image, const WebPMux *container)
{
    WebPMuxFrameInfo frame;
    if (WebPMuxGetFrame(container, 1, &frame) != WEBP_MUX_OK)
        return corrupt(reading);
    memset(reading->canvas, 0, image_page_bytes(image));
    int code = decode(reading, image, frame.bitstream, frame.x_offset, frame.y_offset);
    WebPDataClear(&frame.bitstream);
    note(&reading->out->notes, "only the first frame of the animation read");
    return code;
}

int read_webp(struct reading *reading)
{
    WebPData file = {reading->data, reading->size}, exif = {0}, profile = {0};
    WebPBitstreamFeatures features;
    uint32_t riff_size;
    memcpy(&riff_size, file.bytes + 4, sizeof riff_size);
    if (riff_size > file.size - 8 || WebPGetFeatures(file.bytes, file.size, &features) != VP8_STATUS_OK)
        return corrupt(reading);
    struct image image = {DTYPE_U8, 1, features.height, features.width, features.has_alpha ? 4 : 3};
    int code = reading_check_pixels(reading, &image);
    if (code)
        return code;

    /* The container's reader is stricter than the decoder, which can do without it. */
    WebPMux *container = WebPMuxCreate(&file, 0);
    if (container) {
        WebPMuxGetChunk(container, "EXIF", &exif);
        WebPMuxGetChunk(container, "ICCP", &profile);
    } else {
        note(&reading->out->notes, "damaged WebP metadata ignored");
    }
    code = reading_keep_profile(reading, profile.bytes, profile.size);
    if (code == 0)
        code = reading_allocate_image(reading, &image, exif_orientation(exif.bytes, exif.size));
    if (code == 0)
        code = features.has_animation ? decode_first_frame(reading, &image, container)
                                      : decode(reading, &image, file, 0, 0);
    WebPMuxDelete(container);
    return code;
}

static int write_with_profile(struct writing *writing, const WebPData *bitstream)
{
    WebPData profile = {writing->profile, writing->profile_size}, file = {0};
    WebPMux *container = WebPMuxCreate(bitstream, 0);
    bool assembled = container && WebPMuxSetChunk(container, "ICCP", &profile, 0) == WEBP_MUX_OK &&
                     WebPMuxAssemble(container, &file) == WEBP_MUX_OK;
    int code = assembled ? write_bytes(writing, file.bytes, file.size) : out_of_memory(writing->err);
    WebPDataClear(&file);
    WebPMuxDelete(container);
    return code;
}

int write_webp(struct writing *writing)
{
    const struct image *image = &writing->image;
    int quality = writing->options->quality;
    WebPConfig config;
    WebPPicture picture;
    if (!WebPConfigInit(&config) || !WebPPictureInit(&picture))
        return error_set(writing->err, ERR_INTERNAL, "libwebp is not the version that gpuctl was built for");
    config.quality = (float)(quality ? quality : DEFAULT_QUALITY);
    config.method = 2; /* over twice as fast as the default, for files a little larger */
    if (quality == LOSSLESS_QUALITY || (quality == 0 && writing->origin->lossless)) {
        WebPConfigLosslessPreset(&config, 1);
        config.exact = 1; /* keeps the colours under transparent pixels */
    }

    WebPMemoryWriter memory;
    WebPMemoryWriterInit(&memory);
    picture.use_argb = config.lossless;
    picture.width = (int)image->width;
    picture.height = (int)image->height;
    picture.writer = WebPMemoryWrite;
    picture.custom_ptr = &memory;
    int code;
    if (!(image->channels == 4 ? WebPPictureImportRGBA : WebPPictureImportRGB)(&picture, writing->samples,
                                                                               (int)image_row_bytes(image)))
        code = out_of_memory(writing->err);
    else if (!WebPEncode(&config, &picture))
        code = error_set(writing->err, ERR_INTERNAL,
                         "cannot encode the WebP (libwebp's error %d); try a lower --quality, or PNG",
                         picture.error_code);
    else if (writing->profile)
        code = write_with_profile(writing, &(WebPData){memory.mem, memory.size});
    else
        code = write_bytes(writing, memory.mem, memory.size);
    WebPPictureFree(&picture);
    WebPMemoryWriterClear(&memory);
    return code;
}
