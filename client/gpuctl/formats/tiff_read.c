/* Reads TIFF: all pages as a batch if they are alike, else the first. */
#include "client/gpuctl/formats/samples.h"
#include "client/gpuctl/formats/tiff_page.h"

static bool is_thumbnail_or_mask(TIFF *tiff)
{
    uint32_t kind = 0;
    TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind);
    return kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK);
}

/* Moves to the next page, if there is one. The first directory always counts as a page. */
static int next_page(struct tiff_file *file, bool *found, struct error *err)
{
    for (*found = false; !*found && !TIFFLastDirectory(file->tiff);
         *found = !is_thumbnail_or_mask(file->tiff)) {
        file->problem[0] = '\0';
        if (!TIFFReadDirectory(file->tiff))
            return tiff_corrupt(file, err);
    }
    return 0;
}

static bool pages_match(const struct tiff_page *first, const struct tiff_page *second)
{
    struct image a = image_upright(&first->image, first->orientation);
    struct image b = image_upright(&second->image, second->orientation);
    return a.dtype == b.dtype && a.height == b.height && a.width == b.width && a.channels == b.channels &&
           first->full_scale == second->full_scale;
}

static int count_pages(struct reading *reading, struct tiff_file *file, const struct tiff_page *first,
                       uint64_t *pages)
{
    bool found, alike = true;
    int code;
    for (*pages = 1; (code = next_page(file, &found, reading->err)) == 0 && found; ++*pages) {
        struct tiff_page page;
        if ((code = tiff_page_describe(file, &page, reading->err)))
            return code;
        alike = alike && pages_match(first, &page);
    }
    if (!alike) {
        note(&reading->out->notes, "only the first of %" PRIu64 " pages read, as they differ in size or kind",
             *pages);
        *pages = 1;
    }
    return code;
}

static int decode_upright(struct tiff_file *file, void *samples, struct error *err)
{
    struct tiff_page page;
    int code = tiff_page_describe(file, &page, err);
    if (code || page.orientation == ORIENTATION_TOPLEFT)
        return code ? code : tiff_page_decode(file, &page, samples, err);
    void *stored = allocate_bulk(image_page_bytes(&page.image));
    code = stored ? tiff_page_decode(file, &page, stored, err) : out_of_memory(err);
    if (code == 0)
        copy_upright(samples, stored, &page.image, page.orientation);
    free(stored);
    return code;
}

static int describe_origin(struct reading *reading, TIFF *tiff, const struct tiff_page *page)
{
    struct origin *origin = &reading->out->origin;
    struct notes *notes = &reading->out->notes;
    origin->full_scale = page->full_scale;
    origin->premultiplied = page->premultiplied;
    origin->compressed = page->compression != COMPRESSION_NONE;
    if (page->photometric == PHOTOMETRIC_SEPARATED)
        note(notes, CMYK_NOTE);
    else if (page->through_rgba && page->photometric != PHOTOMETRIC_YCBCR)
        note(notes, "colours converted to 8-bit RGB");
    else if (page->photometric == PHOTOMETRIC_MINISWHITE && dtype_is_float(page->image.dtype))
        note(notes, "values kept, though the file shows 0 as white");
    if (is_thumbnail_or_mask(tiff))
        note(notes, "the first image is marked as a preview");
    uint32_t size;
    void *profile;
    return TIFFGetField(tiff, TIFFTAG_ICCPROFILE, &size, &profile)
               ? reading_keep_profile(reading, profile, size)
               : 0;
}

static int read_pages(struct reading *reading, struct tiff_file *file)
{
    struct tiff_page first;
    int code = tiff_page_describe(file, &first, reading->err);
    if (code)
        return code;
    struct image image = image_upright(&first.image, first.orientation);
    if ((code = describe_origin(reading, file->tiff, &first)) ||
        (code = count_pages(reading, file, &first, &image.pages)) ||
        (code = reading_check_pixels(reading, &image)))
        return code;
    if (TIFFCurrentDirectory(file->tiff) != 0 && !TIFFSetDirectory(file->tiff, 0))
        return tiff_corrupt(file, reading->err);
    if ((code = tiff_page_check_plausible(file, &first, reading->err)))
        return code;
    code = reading_allocate_image(reading, &image, 1);
    for (uint64_t i = 0; i < image.pages && code == 0; i++) {
        bool found;
        if (i == 0 || (code = next_page(file, &found, reading->err)) == 0)
            code = decode_upright(file, (char *)reading->canvas + i * image_page_bytes(&image), reading->err);
    }
    return code;
}

int read_tiff(struct reading *reading)
{
    struct tiff_file file = {.data = (uint8_t *)reading->data, .size = reading->size};
    if (!tiff_open(&file, "r"))
        return tiff_corrupt(&file, reading->err);
    int code = read_pages(reading, &file);
    TIFFClose(file.tiff);
    return code;
}
