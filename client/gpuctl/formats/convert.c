#include "client/gpuctl/formats/convert.h"

#include "client/gpuctl/formats/samples.h"

#include <math.h>

static bool has_16_bits(enum file_format format)
{
    return format != FORMAT_JPEG && format != FORMAT_WEBP && format != FORMAT_PBM;
}

static uint64_t channels_for_format(enum file_format format, uint64_t channels)
{
    switch (format) {
    case FORMAT_PBM:
    case FORMAT_PGM:
        return 1;
    case FORMAT_JPEG:
    case FORMAT_PPM:
    case FORMAT_PFM:
        return channels <= 2 ? 1 : 3;
    case FORMAT_WEBP:
        return channels <= 2 ? channels + 2 : channels;
    default:
        return channels;
    }
}

struct image image_for_format(enum file_format format, const struct image *image, const struct origin *origin)
{
    struct image fitted = *image;
    if (format == FORMAT_TIFF)
        return fitted;
    fitted.pages = 1;
    fitted.channels = channels_for_format(format, image->channels);
    bool from_16_bits =
        origin && (origin->dtype == DTYPE_U16 || origin->dtype == DTYPE_I16) && dtype_size(image->dtype) > 1;
    if (format == FORMAT_PFM)
        fitted.dtype = DTYPE_F32;
    else
        fitted.dtype =
            has_16_bits(format) && (image->dtype == DTYPE_U16 || from_16_bits) ? DTYPE_U16 : DTYPE_U8;
    return fitted;
}

struct conversion {
    struct image from, to;
    double white; /* of the source */
    bool scale_to_8_bits;
    bool divide_by_alpha;
    bool has_bands; /* what would be alpha is not */
    /* What was met on the way. */
    uint64_t clamped, rounded;
    double greatest;
    bool translucent, coloured;
};

static void store(struct conversion *c, void *out, size_t index, double value)
{
    if (c->to.dtype == DTYPE_F32) {
        ((float *)out)[index] = (float)value;
        c->rounded += (float)value != value && !isnan(value);
        return;
    }
    if (c->scale_to_8_bits)
        value = value * 255 / c->white;
    double top = c->to.dtype == DTYPE_U8 ? UINT8_MAX : UINT16_MAX;
    double whole = rint(value);
    if (!(whole >= 0 && whole <= top)) {
        c->clamped++;
        whole = whole > top ? top : 0;
    } else {
        c->rounded += whole != value;
    }
    if (value > c->greatest)
        c->greatest = value;
    if (c->to.dtype == DTYPE_U8)
        ((uint8_t *)out)[index] = (uint8_t)whole;
    else
        ((uint16_t *)out)[index] = (uint16_t)whole;
}

/* The commonest conversion, which needs no arithmetic. */
static void drop_8_bit_alpha(struct conversion *c, const uint8_t *in, void *out)
{
    size_t pixels = c->to.height * c->to.width, step = c->from.channels;
    copy_strided(out, 0, in, 0, (ptrdiff_t)step, 1, pixels, step - 1);
    for (size_t i = 1; i <= pixels && !c->translucent; i++)
        c->translucent = in[i * step - 1] != c->white;
}

static void convert_pixels(struct conversion *c, const void *in, void *out)
{
    if (c->from.dtype == DTYPE_U8 && c->to.dtype == DTYPE_U8 && image_has_alpha(&c->from) &&
        c->to.channels == c->from.channels - 1 && !c->divide_by_alpha) {
        drop_8_bit_alpha(c, in, out);
        return;
    }
    size_t pixels = c->to.height * c->to.width, colours = c->from.channels <= 2 ? 1 : 3;
    size_t read = 0, written = 0;
    for (size_t i = 0; i < pixels; i++) {
        double colour[3], alpha = c->white;
        for (size_t k = 0; k < 3; k++)
            colour[k] = k < colours ? sample_value(in, read++, c->from.dtype) : colour[0];
        if (image_has_alpha(&c->from))
            alpha = sample_value(in, read++, c->from.dtype);
        c->translucent |= alpha != c->white;
        if (c->divide_by_alpha && alpha > 0)
            for (size_t k = 0; k < 3; k++)
                colour[k] *= c->white / alpha;
        if (colours == 3 && c->to.channels <= 2 && (colour[0] != colour[1] || colour[1] != colour[2])) {
            colour[0] = .299 * colour[0] + .587 * colour[1] + .114 * colour[2];
            c->coloured = true;
        }
        for (size_t k = 0; k < (c->to.channels <= 2 ? 1U : 3U); k++)
            store(c, out, written++, colour[k]);
        if (image_has_alpha(&c->to))
            store(c, out, written++, alpha);
    }
}

static void note_losses(const struct conversion *c, const char *format, struct notes *notes)
{
    const char *from = dtype_names[c->from.dtype], *to = dtype_names[c->to.dtype];
    if (c->scale_to_8_bits)
        note(notes, "16-bit samples (0 to %.0f) scaled to 8 bits for %s", c->white, format);
    else if (c->from.dtype != c->to.dtype)
        note(notes, "%s samples stored as %s for %s%s", from, to, format, c->rounded ? ", rounded" : "");
    if (c->clamped)
        note(notes, "%" PRIu64 " out of range and clamped", c->clamped);
    if (dtype_is_float(c->from.dtype) && c->to.dtype != DTYPE_F32 && c->rounded && c->greatest <= 1)
        note(notes, "none is above 1, so the picture is black: scale it with --then map -e 'x*%.0f'",
             dtype_full_scale(c->to.dtype));
    if (c->has_bands && !image_has_alpha(&c->to))
        note(notes, "the last band dropped, as %s has no room for it", format);
    else if (c->translucent && !image_has_alpha(&c->to))
        note(notes, "transparency dropped, as %s has none", format);
    else if (image_has_alpha(&c->from) && !image_has_alpha(&c->to))
        note(notes, "the opaque alpha channel dropped, as %s has none", format);
    if (c->translucent && c->divide_by_alpha)
        note(notes, "premultiplied colours divided by alpha");
    if (c->coloured)
        note(notes, "colour turned to grey for %s", format);
}

/* An ICC header names the colour space of the samples that it describes. */
static bool profile_suits(struct blob profile, const struct image *image)
{
    enum { HEADER_SIZE = 128, COLOUR_SPACE = 16 };
    return profile.size >= HEADER_SIZE &&
           memcmp(profile.data + COLOUR_SPACE, image->channels <= 2 ? "GRAY" : "RGB ", 4) == 0;
}

static void inherit_metadata(struct writing *writing, const struct image *result)
{
    struct metadata *metadata = &writing->metadata;
    *metadata = writing->origin->metadata;
    writing->has_same_geometry = result->height == metadata->height && result->width == metadata->width &&
                                 !writing->options->is_rearranged;
    if (!writing->has_same_geometry) {
        struct resolution old = metadata->resolution;
        struct extent by = writing->options->magnification;
        /* Scaling a resolution that stands for "unknown" would make it look measured. */
        writing->is_rescaled = by.across > 0 && (metadata->kinds & METADATA_RESOLUTION);
        metadata->resolution = writing->is_rescaled
                                   ? (struct resolution){old.x * by.across, old.y * by.down, old.metres}
                                   : (struct resolution){0};
        memset(metadata->georeferencing, 0, sizeof metadata->georeferencing);
    }
    if (!profile_suits(metadata->profile, &writing->image))
        metadata->profile = (struct blob){0};
    metadata->has_bands &= result->channels <= metadata->channels;
    metadata->has_no_colours &= result->channels == metadata->channels;
}

/* The input's maxval outlasts only steps that stay in its dtype. */
static double white_of(enum dtype dtype, const struct origin *origin)
{
    return origin->full_scale > 0 && origin->dtype == dtype ? origin->full_scale : dtype_full_scale(dtype);
}

int convert_for_format(struct writing *writing, void **converted)
{
    enum file_format format = writing->options->format;
    const struct origin *origin = writing->origin;
    struct conversion c = {0};
    image_of_array(writing->type, &c.from);
    c.to = image_for_format(format, &c.from, origin);
    c.white = white_of(c.from.dtype, origin);
    c.scale_to_8_bits = c.from.dtype == DTYPE_U16 && c.to.dtype == DTYPE_U8;
    c.divide_by_alpha = origin->premultiplied && image_has_alpha(&c.from) && format != FORMAT_TIFF;

    writing->image = c.to;
    inherit_metadata(writing, &c.from);
    c.has_bands = writing->metadata.has_bands && image_has_alpha(&c.from);

    if (c.has_bands && image_has_alpha(&c.to) && format != FORMAT_TIFF)
        note(writing->notes, "the last band stored as alpha, as %s has no other kind; TIFF has",
             format_name(format));
    if (c.from.pages != c.to.pages)
        note(writing->notes, "only the first of %" PRIu64 " pages kept; TIFF and .npy hold them all",
             c.from.pages);
    if (c.from.dtype != c.to.dtype || c.from.channels != c.to.channels || c.divide_by_alpha) {
        *converted = allocate_bulk(image_page_bytes(&c.to));
        if (!*converted)
            return out_of_memory(writing->err);
        convert_pixels(&c, writing->samples, *converted);
        note_losses(&c, format_name(format), writing->notes);
        writing->samples = *converted;
    }

    bool is_pnm = format >= FORMAT_PNM;
    if (c.to.dtype == DTYPE_U8 || c.to.dtype == DTYPE_U16) {
        writing->maxval = c.scale_to_8_bits ? UINT8_MAX : (unsigned)white_of(c.to.dtype, origin);
        if (!is_pnm && writing->maxval != dtype_full_scale(c.to.dtype))
            note(writing->notes, "values kept, but white is %.0f in %s and was %u",
                 dtype_full_scale(c.to.dtype), format_name(format), writing->maxval);
    }
    return 0;
}
