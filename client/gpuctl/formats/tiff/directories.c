#include "client/gpuctl/formats/tiff/directories.h"

#include "client/gpuctl/formats/samples.h"
#include "client/gpuctl/formats/tiff/geo.h"

enum { TAG_IMAGEJ_EXTRAS = 50839 };

/* The fields without which libtiff gives other samples, and only warns. */
static const char *name_if_essential(unsigned tag)
{
    switch (tag) {
    case TIFFTAG_COLORMAP:
        return "colour map";
    case TIFFTAG_JPEGTABLES:
        return "JPEG tables";
    case TIFFTAG_YCBCRCOEFFICIENTS:
    case TIFFTAG_REFERENCEBLACKWHITE:
        return "colour space";
    default:
        return NULL;
    }
}

static int check_fields(struct reading *reading, const struct ifd *ifd, bool *is_cut)
{
    enum { WORK_PER_FIELD = 64, WORK_PER_BYTE = 4 };
    double work = 0;
    for (size_t i = 0; i < ifd->count; i++) {
        struct ifd_field field = ifd_field(ifd, i);
        if (!field.values && name_if_essential(field.tag))
            return bad_file(reading->err, "the TIFF file is truncated in its %s",
                            name_if_essential(field.tag));
        *is_cut |= !field.values;
        work +=
            WORK_PER_FIELD + (field.values ? WORK_PER_BYTE * (double)(field.count * field.value_size) : 0);
    }
    double bits = ifd_number(ifd, TIFFTAG_BITSPERSAMPLE, 1);
    uint64_t colours = ifd_find(ifd, TIFFTAG_COLORMAP).count;
    if (ifd_number(ifd, TIFFTAG_PHOTOMETRIC, 0) == PHOTOMETRIC_PALETTE && colours > 0 && bits <= 16 &&
        colours != 3U << (int)bits)
        return bad_file(reading->err,
                        "the TIFF file is corrupt: its colour map has %" PRIu64 " values, for %.0f bits",
                        colours, bits);
    return reading_spend(reading, work, "the TIFF file's pages share long tables");
}

int tiff_check_directories(struct reading *reading, struct ifd first)
{
    bool is_cut = false;
    int code = 0;
    /* A chain that loops comes back to the last power of two; libtiff then names the fault. */
    size_t marked = 0;
    for (uint64_t count = 1; code == 0 && first.first_entry != marked; count++) {
        if ((count & (count - 1)) == 0)
            marked = first.first_entry;
        code = check_fields(reading, &first, &is_cut);
        if (!ifd_next(&first))
            break;
    }
    if (is_cut)
        note(&reading->out->notes, "metadata that lies beyond the file's end ignored");
    return code;
}

const char *tiff_raw_photo_kind(const struct ifd *first)
{
    if (ifd_find(first, TIFFTAG_DNGVERSION).count > 0)
        return "DNG";
    return first->size > 10 && memcmp(first->data + 8, "CR\2", 3) == 0 ? "CR2" : NULL;
}

static void note_conversion(struct notes *notes, const struct ifd *first, const struct tiff_page *page)
{
    if (page->conversion == FROM_INKS)
        note(notes, CMYK_NOTE);
    else if (page->conversion == FROM_LAB)
        note(notes, "CIELAB converted to sRGB");
    else if (page->conversion == BY_LIBTIFF && page->photometric != PHOTOMETRIC_YCBCR)
        note(notes, "colours converted to 8-bit RGB");
    else if (page->photometric == PHOTOMETRIC_MINISWHITE && page->conversion == AS_STORED)
        note(notes, "values kept, though the file shows 0 as white");
    if (tiff_raw_photo_kind(first))
        note(notes,
             "only the %s's preview read, not the sensor's data; a raw converter can save that as TIFF",
             tiff_raw_photo_kind(first));
    else if ((uint32_t)ifd_number(first, TIFFTAG_SUBFILETYPE, 0) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK))
        note(notes, "the first image is marked as a preview");
}

static unsigned kind_of_tag(unsigned tag)
{
    switch (tag) {
    case TIFFTAG_EXIFIFD:
    case TIFFTAG_GPSIFD:
    case TIFFTAG_MAKE:
    case TIFFTAG_MODEL:
        return METADATA_EXIF;
    case TIFFTAG_XMLPACKET:
        return METADATA_XMP;
    case TIFFTAG_RICHTIFFIPTC:
        return METADATA_IPTC;
    case TIFFTAG_ARTIST:
    case TIFFTAG_COPYRIGHT:
    case TAG_IMAGEJ_EXTRAS:
        return METADATA_COMMENTS;
    case TIFFTAG_TRANSFERFUNCTION:
        return METADATA_GAMMA;
    default:
        return 0;
    }
}

int tiff_describe_origin(struct reading *reading, const struct ifd *first, const struct tiff_page *page,
                         struct stack_layout *layout)
{
    struct origin *origin = &reading->out->origin;
    struct metadata *metadata = &origin->metadata;
    reading->has_palette = page->photometric == PHOTOMETRIC_PALETTE;
    origin->full_scale = page->full_scale;
    origin->premultiplied = page->premultiplied;
    origin->compressed = page->compression != COMPRESSION_NONE;
    metadata->has_no_colours = page->photometric <= PHOTOMETRIC_MINISBLACK && page->image.channels >= 3;
    /* OpenCV writes alpha without saying what it is, and libtiff then calls it unspecified. */
    metadata->has_bands =
        page->has_bands && (metadata->has_no_colours || ifd_find(first, TIFFTAG_EXTRASAMPLES).count > 0);
    note_conversion(&reading->out->notes, first, page);

    for (size_t i = 0; i < first->count; i++)
        metadata->kinds |= kind_of_tag(ifd_field(first, i).tag);
    metadata_set_resolution(metadata, ifd_resolution(first));
    if (!stack_read(first, metadata, layout) || !geo_read(first, metadata, &reading->out->notes))
        return out_of_memory(reading->err);
    metadata->has_no_data &= page->conversion == AS_STORED;
    metadata_turn(metadata, page->orientation);
    struct ifd_field profile = ifd_find(first, TIFFTAG_ICCPROFILE);
    bool describes_image = page->conversion != FROM_INKS && page->conversion != FROM_LAB;
    return profile.values && describes_image
               ? reading_keep_profile(reading, profile.values, profile.count * profile.value_size)
               : 0;
}
