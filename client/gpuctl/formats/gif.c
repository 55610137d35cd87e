/* Reads a GIF's first frame, through giflib. */
#include "client/gpuctl/formats/palette.h"

#include <gif_lib.h>

struct decoder {
    struct reading *reading;
    size_t position;
    bool has_run_out;
    GifFileType *gif;
    int transparent; /* an index, or NO_TRANSPARENT_COLOR */
};

static int on_read(GifFileType *gif, GifByteType *bytes, int count)
{
    struct decoder *decoder = gif->UserData;
    decoder->has_run_out |= (size_t)count > decoder->reading->size - decoder->position;
    if (decoder->has_run_out)
        return 0;
    memcpy(bytes, decoder->reading->data + decoder->position, count);
    decoder->position += count;
    return count;
}

static int damaged(const struct decoder *decoder)
{
    return bad_file(decoder->reading->err, "the GIF file is %s",
                    decoder->has_run_out ? "truncated" : "corrupt");
}

static bool read_extension(struct decoder *decoder)
{
    int kind;
    GifByteType *block; /* its length, then its bytes */
    GraphicsControlBlock control;
    if (!DGifGetExtension(decoder->gif, &kind, &block))
        return false;
    if (kind == GRAPHICS_EXT_FUNC_CODE && block && DGifExtensionToGCB(block[0], block + 1, &control))
        decoder->transparent = control.TransparentColor;
    if (kind == COMMENT_EXT_FUNC_CODE)
        decoder->reading->out->origin.metadata.kinds |= METADATA_COMMENTS;
    while (block)
        if (!DGifGetExtensionNext(decoder->gif, &block))
            return false;
    return true;
}

static bool find_frame(struct decoder *decoder)
{
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(decoder->gif, &record) && record == EXTENSION_RECORD_TYPE &&
           read_extension(decoder))
        continue;
    return record == IMAGE_DESC_RECORD_TYPE;
}

static bool read_rows(GifFileType *gif, uint8_t *corner, size_t row_bytes)
{
    static const int interlaced[][2] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}}; /* each pass's first row and step */
    const GifImageDesc *frame = &gif->Image;
    for (int pass = 0; pass < (frame->Interlace ? 4 : 1); pass++)
        for (int y = interlaced[pass][0]; y < frame->Height; y += frame->Interlace ? interlaced[pass][1] : 1)
            if (!DGifGetLine(gif, corner + y * row_bytes, frame->Width))
                return false;
    return true;
}

static int decode(struct decoder *decoder)
{
    struct reading *reading = decoder->reading;
    GifFileType *gif = decoder->gif;
    const GifImageDesc *frame = &gif->Image;
    if (!find_frame(decoder) || !DGifGetImageDesc(gif) || frame->Width == 0 || frame->Height == 0)
        return damaged(decoder);
    const ColorMapObject *map = frame->ColorMap ? frame->ColorMap : gif->SColorMap;
    struct palette palette = {.count = map ? map->ColorCount : PALETTE_SIZE,
                              .has_alpha = decoder->transparent != NO_TRANSPARENT_COLOR};
    if (palette.has_alpha)
        palette.transparency[decoder->transparent] = UINT8_MAX;
    for (unsigned i = 0; i < palette.count; i++) {
        GifColorType colour = map ? map->Colors[i] : (GifColorType){i, i, i};
        memcpy(palette.colours[i], (uint8_t[]){colour.Red, colour.Green, colour.Blue}, 3);
    }

    /* A frame may cover part of the screen, or reach beyond it. */
    int right = frame->Left + frame->Width, bottom = frame->Top + frame->Height;
    size_t width = right > gif->SWidth ? right : gif->SWidth,
           height = bottom > gif->SHeight ? bottom : gif->SHeight;
    int code = palette_allocate(reading, &palette, height, width);
    if (code)
        return code;
    uint8_t *indices = reading->canvas;
    if ((size_t)frame->Width < width || (size_t)frame->Height < height)
        memset(indices, palette.has_alpha ? decoder->transparent : gif->SBackGroundColor, height * width);
    if (!read_rows(gif, indices + frame->Top * width + frame->Left, width))
        return damaged(decoder);
    palette_apply(reading, &palette);
    if (find_frame(decoder))
        note(&reading->out->notes, ANIMATION_NOTE);
    return 0;
}

int read_gif(struct reading *reading)
{
    struct decoder decoder = {.reading = reading, .transparent = NO_TRANSPARENT_COLOR};
    int ignored;
    if (!(decoder.gif = DGifOpen(&decoder, on_read, &ignored)))
        return damaged(&decoder);
    int code = decode(&decoder);
    DGifCloseFile(decoder.gif, &ignored);
    return code;
}
