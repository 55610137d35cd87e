#include "client/gpuctl/formats/tiff/geo.h"

#include "client/gpuctl/formats/samples.h"
#include "client/gpuctl/formats/text/cells.h"
#include "client/gpuctl/formats/text/decimal.h"

#include <float.h>
#include <math.h>

enum { TAG_GDAL_METADATA = 42112, TAG_NO_DATA = 42113 };

struct geo_field {
    uint32_t tag;
    TIFFDataType type;
};

static const struct geo_field geo_fields[GEO_FIELD_COUNT] = {
    {33550, TIFF_DOUBLE}, /* a pixel's size */
    {33922, TIFF_DOUBLE}, /* tie points */
    {34264, TIFF_DOUBLE}, /* a matrix in their place */
    {34735, TIFF_SHORT},  /* the coordinate system's keys */
    {34736, TIFF_DOUBLE}, /* their numbers */
    {34737, TIFF_ASCII},  /* their text */
    {50844, TIFF_DOUBLE}, /* a satellite camera's polynomials */
};

static bool keep_field(const struct ifd *ifd, struct geo_field wanted, struct blob *blob)
{
    struct ifd_field field = ifd_find(ifd, wanted.tag);
    if (field.type != wanted.type || !field.values)
        return true;
    if (!blob_append(blob, field.values, field.count * field.value_size))
        return false;
    if (ifd->big_endian && blob->data)
        swap_bytes(blob->data, blob->data, field.count, field.value_size);
    return wanted.type != TIFF_ASCII || blob_append(blob, "", 1);
}

bool geo_read(const struct ifd *first, struct metadata *metadata, struct notes *notes)
{
    for (int i = 0; i < GEO_FIELD_COUNT; i++) {
        if (!keep_field(first, geo_fields[i], &metadata->georeferencing[i]))
            return false;
        metadata->kinds |= metadata->georeferencing[i].data ? METADATA_GEOREFERENCING : 0;
    }
    struct text more = ifd_text(first, TAG_GDAL_METADATA);
    metadata->kinds |= more.size > 0 ? METADATA_GDAL : 0;
    if (memmem(more.data, more.size, "role=\"scale\"", 12))
        note(notes, "GDAL's scale and offset not applied");
    struct decimal number;
    if (decimal_parse(text_trim(ifd_text(first, TAG_NO_DATA)), '.', &number)) {
        metadata->kinds |= METADATA_NO_DATA;
        metadata->has_no_data = true;
        metadata->no_data = number.value;
    }
    return true;
}

/* The value as a sample holds it. The greatest f32 is often given with too few digits. */
static double as_stored(double value, enum dtype dtype)
{
    if (dtype != DTYPE_F32)
        return value;
    return fabs(fabs(value) / FLT_MAX - 1) < 1e-5 ? copysign(FLT_MAX, value) : (float)value;
}

int geo_mark_missing(struct reading *reading, const struct image *image, const void *samples)
{
    struct metadata *metadata = &reading->out->origin.metadata;
    double no_data = as_stored(metadata->no_data, image->dtype);
    size_t count = image->pages * image->height * image->width * image->channels, missing = 0;
    for (size_t i = 0; i < count; i++)
        missing += sample_value(samples, i, image->dtype) == no_data;

    struct image marked = *image;
    if (geo_may_widen(metadata, image->dtype)) {
        if (missing > 0)
            marked.dtype = image->dtype == DTYPE_I16 ? DTYPE_F32 : DTYPE_F64;
        int code = reading_allocate_image(reading, &marked, 1);
        if (code)
            return code;
        if (missing == 0)
            memcpy(reading->canvas, samples, count * dtype_size(image->dtype));
    }
    if (missing == 0)
        return 0;
    bool has_nan = dtype_is_float(marked.dtype);
    note(&reading->out->notes, "%zu sample%s of the no-data value %.10g %s%s", missing,
         missing == 1 ? "" : "s", metadata->no_data,
         !has_nan                       ? "counted like any other in "
         : marked.dtype != image->dtype ? "read as NaN, and the array as "
                                        : "read as NaN",
         dtype_is_float(image->dtype) ? "" : dtype_names[marked.dtype]);
    for (size_t i = 0; i < count && has_nan; i++) {
        double value = sample_value(samples, i, image->dtype);
        if (marked.dtype == DTYPE_F32)
            ((float *)reading->canvas)[i] = value == no_data ? NAN : (float)value;
        else
            ((double *)reading->canvas)[i] = value == no_data ? NAN : value;
    }
    metadata->no_data = has_nan ? NAN : metadata->no_data;
    return 0;
}

static void set_field(TIFF *tiff, struct geo_field field, struct blob values)
{
    bool is_text = field.type == TIFF_ASCII;
    short count = is_text ? TIFF_VARIABLE : TIFF_VARIABLE2;
    /* This does nothing if libtiff knows the field, which it may in another form. */
    TIFFMergeFieldInfo(
        tiff, &(TIFFFieldInfo){field.tag, count, count, field.type, FIELD_CUSTOM, true, !is_text, "GeoTIFF"},
        1);
    if (TIFFFieldPassCount(TIFFFieldWithTag(tiff, field.tag)))
        TIFFSetField(tiff, field.tag, (uint32_t)(values.size / TIFFDataWidth(field.type)), values.data);
    else if (is_text)
        TIFFSetField(tiff, field.tag, values.data);
}

void geo_write(TIFF *tiff, struct writing *writing)
{
    const struct metadata *metadata = &writing->metadata;
    enum dtype dtype = writing->image.dtype;
    for (int i = 0; i < GEO_FIELD_COUNT; i++) {
        if (metadata->georeferencing[i].data) {
            set_field(tiff, geo_fields[i], metadata->georeferencing[i]);
            writing->carried |= METADATA_GEOREFERENCING;
        }
    }
    if (metadata->has_no_data && (dtype == writing->origin->dtype || dtype_is_float(dtype))) {
        char text[NUMBER_TEXT_SIZE];
        size_t length = format_number(text, DTYPE_F64, &metadata->no_data);
        set_field(tiff, (struct geo_field){TAG_NO_DATA, TIFF_ASCII},
                  (struct blob){(uint8_t *)text, length + 1});
        writing->carried |= METADATA_NO_DATA;
    }
}
