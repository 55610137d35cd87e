/* What each format can take, and the steps that every writer shares. */
#include "client/gpuctl/formats/convert.h"
#include "client/gpuctl/formats/samples.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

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
        npy_header(type, header);
        return true;
    }
    struct image image;
    bool has_maxval = origin->dtype == DTYPE_U8 && origin->full_scale > 0 && origin->full_scale != UINT8_MAX;
    if (format < FORMAT_PNM || type->dtype != DTYPE_U8 || has_maxval || origin->profile ||
        origin->premultiplied || !format_holds(format, type) || !image_of_array(type, &image))
        return false;
    pnm_header(format, &image, UINT8_MAX, header);
    return true;
}

int write_bytes(struct writing *writing, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(writing->fd, (const char *)bytes + done, size - done);
        if (count >= 0) {
            done += count;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = writing->fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            writing->write_errno = errno;
            return error_set(writing->err, ERR_IO, "cannot write: %m");
        }
    }
    return 0;
}

int write_reordered(struct writing *writing, size_t count, enum dtype dtype, bool big_endian,
                    size_t bgr_channels)
{
    enum { PIECE_BYTES = 96 << 10 }; /* whole pixels of any size */
    size_t sample_size = dtype_size(dtype), piece = PIECE_BYTES / sample_size;
    if ((!big_endian || sample_size == 1) && !bgr_channels)
        return write_bytes(writing, writing->samples, count * sample_size);
    char *buffer = malloc(PIECE_BYTES);
    int code = buffer ? 0 : out_of_memory(writing->err);
    for (size_t done = 0; done < count && code == 0; done += piece) {
        const char *from = (const char *)writing->samples + done * sample_size;
        size_t samples = count - done < piece ? count - done : piece;
        if (big_endian)
            swap_bytes(buffer, from, samples, sample_size);
        else
            memcpy(buffer, from, samples * sample_size);
        if (bgr_channels)
            swap_red_blue(buffer, samples / bgr_channels, bgr_channels, sample_size);
        code = write_bytes(writing, buffer, samples * sample_size);
    }
    free(buffer);
    return code;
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
    int code = format_accepts(options->format, type, err);
    if (code == 0 && format_is_image(options->format))
        code = convert_for_format(&writing, &converted);
    if (code == 0)
        code = write_any(&writing);
    free(converted);
    errno = writing.write_errno;
    return code;
}
