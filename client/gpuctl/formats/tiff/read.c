/* Reads TIFF: all pages as a batch if they are alike, else the first. */
#include "client/gpuctl/formats/samples.h"
#include "client/gpuctl/formats/tiff/directories.h"
#include "client/gpuctl/formats/tiff/geo.h"

struct reader {
    struct reading *reading;
    struct tiff_file file;
    struct ifd directory; /* the first */
    struct tiff_page first;
    struct stack_layout layout;
    uint64_t pages;     /* to be read */
    uint64_t page_step; /* the bytes between pages that share the first directory; else 0 */
    struct image image; /* upright, and with any pages that are channels joined */
};

static bool is_thumbnail_or_mask(TIFF *tiff)
{
    uint32_t kind = 0;
    TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind);
    return kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK);
}

/* Moves to the next page, if there is one, and with `spend` counts the work. The first directory always
 * counts as a page. */
static int next_page(struct reader *reader, bool spend, bool *found)
{
    enum { WORK_PER_BLOCK = 16 }; /* of making its entry in tables, which the file need not hold */
    struct tiff_file *file = &reader->file;
    int code = 0;
    for (*found = false; code == 0 && !*found && !TIFFLastDirectory(file->tiff);
         *found = !is_thumbnail_or_mask(file->tiff)) {
        file->problem[0] = '\0';
        if (!TIFFReadDirectory(file->tiff))
            return tiff_corrupt(file, reader->reading->err);
        if (spend)
            code = reading_spend(reader->reading, (double)WORK_PER_BLOCK * tiff_count_blocks(file->tiff),
                                 "the TIFF file has so many strips");
    }
    return code;
}

static bool pages_match(const struct tiff_page *first, const struct tiff_page *second)
{
    struct image a = image_upright(&first->image, first->orientation);
    struct image b = image_upright(&second->image, second->orientation);
    return a.dtype == b.dtype && a.height == b.height && a.width == b.width && a.channels == b.channels &&
           first->full_scale == second->full_scale;
}

static int spend_on_page(struct reader *reader, const struct tiff_page *page)
{
    char cause[TIFF_CAUSE_SIZE];
    double work = tiff_page_extra_work(reader->file.tiff, page, cause);
    return reading_spend(reader->reading, work, cause);
}

static int count_pages(struct reader *reader)
{
    struct reading *reading = reader->reading;
    bool found, alike = true;
    int code;
    for (reader->pages = 1; (code = next_page(reader, true, &found)) == 0 && found; reader->pages++) {
        struct tiff_page page;
        if ((code = tiff_page_describe(&reader->file, &page, reading->err)))
            return code;
        alike = alike && pages_match(&reader->first, &page);
        if (alike && (code = spend_on_page(reader, &page)))
            return code;
    }
    if (!alike) {
        note(&reading->out->notes, "only the first of %" PRIu64 " pages read, as they differ in size or kind",
             reader->pages);
        reader->pages = 1;
        reader->layout.images = 0;
    }
    if (code == 0 && TIFFCurrentDirectory(reader->file.tiff) != 0 && !TIFFSetDirectory(reader->file.tiff, 0))
        return tiff_corrupt(&reader->file, reading->err);
    return code;
}

/* ImageJ above 4 GiB, and MetaMorph, write one directory and then every slice's samples in a run. */
static int find_further_slices(struct reader *reader)
{
    const struct tiff_page *first = &reader->first;
    TIFF *tiff = reader->file.tiff;
    uint64_t images = reader->layout.images, step = image_page_bytes(&first->stored);
    if (images <= reader->pages)
        return 0;
    bool is_plain = first->compression == COMPRESSION_NONE && !TIFFIsTiled(tiff) &&
                    first->conversion != BY_LIBTIFF && first->bits == 8 * dtype_size(first->stored.dtype);
    uint64_t room = (reader->file.size - TIFFGetStrileOffset(tiff, 0)) / step;
    /* Other programs copy the description into a file of one slice, and put the directory after it. */
    bool is_a_run = reader->pages == 1 && is_plain &&
                    (TIFFCurrentDirOffset(tiff) < TIFFGetStrileOffset(tiff, 0)
                         ? room > 1
                         : (TIFFCurrentDirOffset(tiff) - TIFFGetStrileOffset(tiff, 0)) / step >= images);
    if (!is_a_run) {
        note(&reader->reading->out->notes,
             "the file has %" PRIu64 " of the %" PRIu64 " images that its description gives", reader->pages,
             images);
        return 0;
    }
    if (room < images)
        return bad_file(reader->reading->err,
                        "the TIFF file is truncated: %" PRIu64 " of its %" PRIu64 " slices are there", room,
                        images);
    reader->pages = images;
    reader->page_step = step;
    return 0;
}

/* Joins the pages that a microscopy file calls channels. */
static void arrange_pages(struct reader *reader)
{
    struct metadata *metadata = &reader->reading->out->origin.metadata;
    struct notes *notes = &reader->reading->out->notes;
    struct stack *stack = &metadata->stack;
    struct image *image = &reader->image;
    *image = image_upright(&reader->first.image, reader->first.orientation);
    image->pages = reader->pages;
    if (stack->channels == 0)
        return;
    double described = (double)stack->channels * (double)stack->slices * (double)stack->frames;
    if (described == (double)(image->pages * image->channels) && image->channels > 1)
        stack->channels =
            (stack->channels + image->channels - 1) / image->channels; /* OME counts RGB as three */
    if ((double)stack->channels * (double)stack->slices * (double)stack->frames != (double)image->pages ||
        reader->layout.channel_step == 0 ||
        image->pages % (reader->layout.channel_step * stack->channels) != 0)
        *stack = (struct stack){
            .channels = 1, .slices = image->pages, .frames = 1, .calibration = stack->calibration};
    if (stack->channels > 1 && stack->channels <= 4 && image->channels == 1) {
        image->channels = stack->channels;
        image->pages /= stack->channels;
        stack->has_joined_pages = metadata->has_bands = true;
    } else if (stack->channels > 1) {
        note(notes, "the %" PRIu64 " channels read as pages of their own", stack->channels);
    }
    if (stack->slices > 1 && stack->frames > 1)
        note(notes, "%" PRIu64 " frames of %" PRIu64 " slices read as one batch", stack->frames,
             stack->slices);
    if (stack->has_joined_pages)
        stack->channels = 1;
    else if (stack->channels > 1 &&
             reader->layout.channel_step > 1) /* an order that ImageJ cannot describe */
        *stack = (struct stack){
            .channels = 1, .slices = image->pages, .frames = 1, .calibration = stack->calibration};
}

static int decode_upright(struct reader *reader, uint64_t index, void *samples)
{
    struct tiff_file *file = &reader->file;
    struct error *err = reader->reading->err;
    struct tiff_page page;
    bool found;
    int code = index > 0 && reader->page_step == 0 ? next_page(reader, false, &found) : 0;
    if (code || (code = tiff_page_describe(file, &page, err)))
        return code;
    page.shift = index * reader->page_step;
    if (page.orientation == ORIENTATION_TOPLEFT)
        return tiff_page_decode(file, &page, samples, err);
    void *stored = allocate_bulk(image_page_bytes(&page.image));
    code = stored ? tiff_page_decode(file, &page, stored, err) : out_of_memory(err);
    if (code == 0)
        copy_upright(samples, stored, &page.image, page.orientation);
    free(stored);
    return code;
}

static int decode_pages(struct reader *reader, char *samples)
{
    const struct image *image = &reader->image;
    size_t page_bytes = image_page_bytes(image), sample_size = dtype_size(image->dtype);
    int code = 0;
    if (image->pages == reader->pages) {
        for (uint64_t i = 0; i < reader->pages && code == 0; i++)
            code = decode_upright(reader, i, samples + i * page_bytes);
        return code;
    }
    void *channel = allocate_bulk(page_bytes / image->channels);
    if (!channel)
        return out_of_memory(reader->reading->err);
    uint64_t step = reader->layout.channel_step;
    for (uint64_t i = 0; i < reader->pages && (code = decode_upright(reader, i, channel)) == 0; i++) {
        char *page = samples + (i / (step * image->channels) * step + i % step) * page_bytes;
        copy_strided(page + i / step % image->channels * sample_size, image_pixel_bytes(image), channel,
                     (ptrdiff_t)sample_size, (ptrdiff_t)sample_size, image->height * image->width, 1,
                     sample_size);
    }
    free(channel);
    return code;
}

static int read_samples(struct reader *reader)
{
    struct reading *reading = reader->reading;
    const struct metadata *metadata = &reading->out->origin.metadata;
    const struct image *image = &reader->image;
    bool may_widen = geo_may_widen(metadata, image->dtype);
    void *own = may_widen ? allocate_bulk(image->pages * image_page_bytes(image)) : NULL;
    int code = !may_widen ? reading_allocate_image(reading, image, 1) : own ? 0 : out_of_memory(reading->err);
    void *samples = may_widen ? own : reading->canvas;
    if (code == 0)
        code = decode_pages(reader, samples);
    if (code == 0 && metadata->has_no_data)
        code = geo_mark_missing(reading, image, samples);
    free(own);
    return code;
}

static int read_pages(struct reader *reader)
{
    struct reading *reading = reader->reading;
    int code = tiff_page_describe(&reader->file, &reader->first, reading->err);
    if (code)
        return code;
    if ((code = reading_check_pixels(reading, &reader->first.image)) ||
        (code = spend_on_page(reader, &reader->first)) ||
        (code = tiff_describe_origin(reading, &reader->directory, &reader->first, &reader->layout)) ||
        (code = count_pages(reader)) || (code = find_further_slices(reader)))
        return code;
    arrange_pages(reader);
    if ((code = reading_check_pixels(reading, &reader->image)) ||
        (code = tiff_page_check_plausible(&reader->file, &reader->first, reading->err)))
        return code;
    return read_samples(reader);
}

int read_tiff(struct reading *reading)
{
    struct reader reader = {.reading = reading,
                            .file = {.data = (uint8_t *)reading->data,
                                     .size = reading->size,
                                     .palette_indices = reading->options->palette_indices}};
    if (!ifd_first(&reader.directory, reading->data, reading->size))
        return tiff_corrupt(&reader.file, reading->err);
    const char *raw_photo = tiff_raw_photo_kind(&reader.directory);
    if (raw_photo && ifd_number(&reader.directory, TIFFTAG_PHOTOMETRIC, 0) >= PHOTOMETRIC_CFA)
        return bad_file(reading->err, "the file is a %s raw photo; a raw converter can save it as TIFF",
                        raw_photo);
    int code = tiff_check_directories(reading, reader.directory);
    if (code)
        return code;
    if (!tiff_open(&reader.file, "r"))
        return tiff_corrupt(&reader.file, reading->err);
    code = read_pages(&reader);
    TIFFClose(reader.file.tiff);
    return code;
}
