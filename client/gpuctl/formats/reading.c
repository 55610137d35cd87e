/* The steps that every reader shares. */
#include "client/gpuctl/formats/samples.h"

int reading_allocate(struct reading *reading, const struct array_type *type)
{
    int code = array_check(type, reading->err);
    if (code)
        return code;
    size_t bytes = array_bytes(type);
    reading->canvas =
        reading->allocator->allocate(reading->allocator->context, bytes ? bytes : 1, reading->err);
    if (!reading->canvas)
        return reading->err->code ? (int)reading->err->code : ERR_NO_MEMORY;
    reading->out->type = *type;
    reading->out->samples = reading->canvas;
    return 0;
}

int reading_allocate_image(struct reading *reading, const struct image *image, int orientation)
{
    struct array_type type = array_of_image(image);
    if (orientation <= 1)
        return reading_allocate(reading, &type);
    reading->stored = *image;
    reading->orientation = orientation;
    reading->canvas = allocate_bulk(image_page_bytes(image));
    return reading->canvas ? 0 : out_of_memory(reading->err);
}

void reading_in_place(struct reading *reading, const struct array_type *type, size_t offset)
{
    reading->out->type = *type;
    reading->out->samples = reading->size ? reading->data + offset : reading->data;
    reading->out->in_place = true;
    reading->out->offset = offset;
}

uint64_t reading_max_pixels(const struct reading *reading)
{
    return reading->options->max_pixels ? reading->options->max_pixels : DEFAULT_MAX_PIXELS;
}

int reading_check_pixels(struct reading *reading, const struct image *image)
{
    uint64_t limit = reading_max_pixels(reading);
    /* Every four channels count as a pixel. */
    uint64_t layers = image->pages * ((image->channels + 3) / 4);
    double pixels = (double)image->width * (double)image->height * (double)layers;
    if (pixels > (double)limit)
        return error_set(reading->err, ERR_TOO_LARGE,
                         "the %" PRIu64 "x%" PRIu64 " image has %.0f pixels%s, over the limit of %" PRIu64
                         "; --max-pixels raises it",
                         image->width, image->height, pixels, layers > 1 ? " in all" : "", limit);
    struct array_type type = array_of_image(image);
    return array_check(&type, reading->err);
}

int reading_spend(struct reading *reading, double work, const char *cause)
{
    enum { FREE_WORK = 4096 * 4096 }; /* a small picture in one large tile */
    uint64_t limit = reading_max_pixels(reading);
    reading->extra_work += work > 0 ? work : 0;
    if (reading->extra_work <= (double)limit + FREE_WORK + FREE_WORK_PER_BYTE * (double)reading->size)
        return 0;
    return error_set(reading->err, ERR_TOO_LARGE,
                     "decoding would take more work than the limit of %" PRIu64
                     " pixels allows, as %s; --max-pixels raises it",
                     limit, cause);
}

int too_few_bytes(struct error *err, enum file_format format, size_t bytes, const struct image *image)
{
    return bad_file(err, "the %s file is truncated: %zu bytes cannot hold %" PRIu64 "x%" PRIu64 " pixels",
                    format_name(format), bytes, image->width, image->height);
}

int reading_keep_profile(struct reading *reading, const void *profile, size_t size)
{
    struct metadata *metadata = &reading->out->origin.metadata;
    metadata->kinds |= size > 0 ? METADATA_PROFILE : 0;
    return blob_append(&metadata->profile, profile, size) ? 0 : out_of_memory(reading->err);
}
