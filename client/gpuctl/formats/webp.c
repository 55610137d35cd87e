/* WebP, through libwebp. */
#include "client/gpuctl/formats/exif.h"
#include "client/gpuctl/formats/samples.h"

#include <webp/decode.h>
#include <webp/encode.h>
#include <webp/mux.h>

enum { BITSTREAM_LOSSLESS = 2, LOSSLESS_QUALITY = 100 };
enum { RIFF_HEADER_SIZE = 12, CHUNK_HEADER_SIZE = 8, FRAME_HEADER_SIZE = 16 };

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

/* What a walk over the chunks finds. libwebpmux would do it in time that grows with the frames' square. */
struct chunks {
    WebPData first_frame, profile;
    int orientation;
};

static void walk_chunks(struct reading *reading, size_t end, struct chunks *chunks)
{
    struct metadata *metadata = &reading->out->origin.metadata;
    for (size_t at = RIFF_HEADER_SIZE; at + CHUNK_HEADER_SIZE <= end;) {
        const uint8_t *name = reading->data + at;
        WebPData chunk = {name + CHUNK_HEADER_SIZE, load_le32(name + 4)};
        if (chunk.size > end - at - CHUNK_HEADER_SIZE) {
            note(&reading->out->notes, "damaged WebP metadata ignored");
            return;
        }
        if (memcmp(name, "ANMF", 4) == 0 && !chunks->first_frame.bytes)
            chunks->first_frame = chunk;
        if (memcmp(name, "ICCP", 4) == 0 && !chunks->profile.bytes)
            chunks->profile = chunk;
        if (memcmp(name, "EXIF", 4) == 0 && !chunks->orientation)
            chunks->orientation = exif_read(metadata, chunk.bytes, chunk.size);
        if (memcmp(name, "XMP ", 4) == 0)
            metadata->kinds |= METADATA_XMP;
        at += CHUNK_HEADER_SIZE + chunk.size + chunk.size % 2;
    }
}

/* A frame starts with half its left and top, in three bytes each. */
static int decode_first_frame(struct reading *reading, const struct image *image, WebPData frame)
{
    if (frame.size < FRAME_HEADER_SIZE)
        return corrupt(reading);
    memset(reading->canvas, 0, image_page_bytes(image));
    note(&reading->out->notes, ANIMATION_NOTE);
    return decode(reading, image, (WebPData){frame.bytes + FRAME_HEADER_SIZE, frame.size - FRAME_HEADER_SIZE},
                  2 * (load_le32(frame.bytes) & 0xffffff), 2 * (load_le32(frame.bytes + 3) & 0xffffff));
}

int read_webp(struct reading *reading)
{
    WebPData file = {reading->data, reading->size};
    WebPBitstreamFeatures features;
    size_t end = (size_t)CHUNK_HEADER_SIZE + load_le32(file.bytes + 4);
    if (end > file.size || WebPGetFeatures(file.bytes, file.size, &features) != VP8_STATUS_OK)
        return corrupt(reading);
    struct image image = {DTYPE_U8, 1, features.height, features.width, features.has_alpha ? 4 : 3};
    struct chunks chunks = {0};
    walk_chunks(reading, end, &chunks);
    int code = reading_check_pixels(reading, &image);
    if (code || (code = reading_keep_profile(reading, chunks.profile.bytes, chunks.profile.size)) ||
        (code = reading_allocate_image(reading, &image, chunks.orientation)))
        return code;
    return features.has_animation ? decode_first_frame(reading, &image, chunks.first_frame)
                                  : decode(reading, &image, file, 0, 0);
}

static int write_with_profile(struct writing *writing, const WebPData *bitstream)
{
    WebPData profile = {writing->metadata.profile.data, writing->metadata.profile.size}, file = {0};
    writing->carried |= METADATA_PROFILE;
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
    else if (writing->metadata.profile.data)
        code = write_with_profile(writing, &(WebPData){memory.mem, memory.size});
    else
        code = write_bytes(writing, memory.mem, memory.size);
    WebPPictureFree(&picture);
    WebPMemoryWriterClear(&memory);
    return code;
}
