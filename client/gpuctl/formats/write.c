/* What each format can take, and which writer makes it. */
#include "client/gpuctl/formats/convert.h"
#include "client/gpuctl/formats/samples.h"

#include <errno.h>

static const struct origin no_origin;

static uint64_t longest_side(enum file_format format)
{
    return format == FORMAT_JPEG ? 65500 : format == FORMAT_WEBP ? 16383 : INT32_MAX;
}

int format_accepts(enum file_format format, const struct array_type *type, struct error *err)
{
    if (!format_is_image(format))
        return 0;
    struct image image;
    char shape[SHAPE_TEXT_SIZE];
    if (!image_of_array(type, &image))
        return error_set(err, ERR_BAD_REQUEST,
                         "%s needs an image, [H,W] or [H,W,C] with 1 to 4 channels, but the result is %s %s; "
                         ".npy holds any array",
                         format_name(format), dtype_names[type->dtype], shape_format(shape, type));
    if (image.width > longest_side(format) || image.height > longest_side(format))
        return error_set(err, ERR_BAD_REQUEST,
                         "%s holds at most %" PRIu64 " pixels a side, but the result is %" PRIu64 "x%" PRIu64
                         "; use %s",
                         format_name(format), longest_side(format), image.width, image.height,
                         longest_side(format) < INT32_MAX ? "PNG or TIFF" : ".npy");
    return 0;
}

bool format_holds(enum file_format format, const struct array_type *type)
{
    if (format == FORMAT_RAW)
        return raw_holds(type);
    if (!format_is_image(format))
        return format == FORMAT_NPY || type->rank <= 2;
    struct error ignored;
    struct image image;
    if (format == FORMAT_PBM || format_accepts(format, type, &ignored) || !image_of_array(type, &image))
        return false;
    struct image fitted = image_for_format(format, &image, NULL);
    return fitted.dtype == image.dtype && fitted.pages == image.pages && fitted.channels >= image.channels;
}

bool format_plain_header(const struct write_options *options, const struct array_type *type,
                         struct plain_header *header, struct notes *notes)
{
    (void)notes; /* a plain file loses nothing */
    const struct origin *origin = options->origin ? options->origin : &no_origin;
    enum file_format format = options->format;
    header->size = 0;
    if (format == FORMAT_RAW)
        return raw_is_plain(origin, type);
    if (format == FORMAT_NPY) {
        if (type->dtype != DTYPE_BF16)
            npy_header(type, header);
        return header->size > 0;
    }
    struct image image;
    bool has_maxval = origin->dtype == DTYPE_U8 && origin->full_scale > 0 && origin->full_scale != UINT8_MAX;
    if (format < FORMAT_PNM || type->dtype != DTYPE_U8 || has_maxval || origin->metadata.kinds ||
        origin->metadata.has_bands || origin->premultiplied || !format_holds(format, type) ||
        !image_of_array(type, &image))
        return false;
    pnm_header(format, &image, UINT8_MAX, header);
    return true;
}

static int write_any(struct writing *writing)
{
    switch (writing->options->format) {
    case FORMAT_RAW:
        return write_raw(writing);
    case FORMAT_NPY:
        return write_npy(writing);
    case FORMAT_TEXT:
    case FORMAT_CSV:
    case FORMAT_TSV:
        return write_text(writing);
    case FORMAT_PNG:
        return write_png(writing);
    case FORMAT_JPEG:
        return write_jpeg(writing);
    case FORMAT_TIFF:
        return write_tiff(writing);
    case FORMAT_WEBP:
        return write_webp(writing);
    default:
        return write_pnm(writing);
    }
}

/* No format but raw and text has bf16. */
static int widen_bf16(struct writing *writing, struct array_type *type, float **widened)
{
    size_t count = array_count(writing->type);
    if (!(*widened = allocate_bulk(count * sizeof(float) + 1)))
        return out_of_memory(writing->err);
    widen_halves(*widened, writing->samples, count, DTYPE_BF16);
    note(writing->notes, "bf16 samples widened to f32, as %s has no bf16",
         format_name(writing->options->format));
    *type = *writing->type;
    type->dtype = DTYPE_F32;
    writing->type = type;
    writing->samples = *widened;
    return 0;
}

static void note_dropped_metadata(const struct writing *writing)
{
    const unsigned of_geometry = METADATA_RESOLUTION | METADATA_CALIBRATION | METADATA_GEOREFERENCING;
    unsigned dropped = writing->origin->metadata.kinds & ~writing->carried;
    unsigned outdated = writing->has_same_geometry ? 0 : dropped & of_geometry;
    char list[METADATA_LIST_SIZE];
    if (outdated)
        note(writing->notes, "%s dropped, as the picture's geometry has changed",
             metadata_list(list, outdated));
    if (dropped & ~outdated)
        note(writing->notes, "%s dropped", metadata_list(list, dropped & ~outdated));
}

int format_write(int fd, const struct write_options *options, const struct array_type *type,
                 const void *samples, struct notes *notes, struct error *err)
{
    struct writing writing = {.fd = fd,
                              .options = options,
                              .origin = options->origin ? options->origin : &no_origin,
                              .type = type,
                              .samples = samples,
                              .notes = notes,
                              .err = err};
    void *converted = NULL;
    float *widened = NULL;
    struct array_type wide_type;
    int code = format_accepts(options->format, type, err);
    if (code == 0 && type->dtype == DTYPE_BF16 &&
        (options->format == FORMAT_NPY || options->format == FORMAT_TIFF))
        code = widen_bf16(&writing, &wide_type, &widened);
    if (code == 0 && format_is_image(options->format))
        code = convert_for_format(&writing, &converted);
    if (code == 0)
        code = write_any(&writing);
    if (code == 0 && format_is_image(options->format))
        note_dropped_metadata(&writing);
    free(converted);
    free(widened);
    errno = writing.write_errno;
    return code;
}
