#include "client/gpuctl/formats/tiff/stack.h"

#include "client/gpuctl/formats/text/decimal.h"

#include <stdio.h>

enum { TAG_METAMORPH_PLANES = 33629, MOST_PAGES = 1 << 30 };

/* What follows `key`, up to `stop`; empty if it is not there. */
static struct text find_value(struct text text, const char *key, char stop)
{
    const char *at = memmem(text.data, text.size, key, strlen(key)), *end = text.data + text.size;
    if (!at)
        return text_of("");
    at += strlen(key);
    const char *after = memchr(at, stop, end - at);
    return (struct text){at, (after ? after : end) - at};
}

static double find_number(struct text text, const char *key, char stop)
{
    struct decimal number;
    return decimal_parse(find_value(text, key, stop), '.', &number) ? number.value : 0;
}

/* 1 if it is absent or makes no sense. */
static uint64_t find_count(struct text text, const char *key, char stop)
{
    double count = find_number(text, key, stop);
    return count >= 1 && count <= MOST_PAGES ? (uint64_t)count : 1;
}

/* In metres; 0 if it is unknown. */
static double unit_length(struct text unit)
{
    static const struct {
        const char *names[8];
        double metres;
    } units[] = {
        {{"nm"}, 1e-9},
        {{"um", "micron", "microns", "\u00b5m", "\u03bcm", "\xb5m", "\\u00B5m"}, 1e-6},
        {{"mm"}, 1e-3},
        {{"cm"}, METRES_PER_CM},
        {{"inch"}, METRES_PER_INCH},
        {{"m", "meter"}, 1},
    };
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (text_find(unit, units[i].names) >= 0)
            return units[i].metres;
    return 0;
}

static bool read_imagej(struct text description, struct metadata *metadata, struct stack_layout *layout)
{
    metadata->stack = (struct stack){.channels = find_count(description, "\nchannels=", '\n'),
                                     .slices = find_count(description, "\nslices=", '\n'),
                                     .frames = find_count(description, "\nframes=", '\n')};
    layout->images = find_count(description, "\nimages=", '\n');
    struct text unit = find_value(description, "\nunit=", '\n');
    if (unit.size > 0) {
        struct resolution resolution = metadata->resolution;
        resolution.metres = unit_length(unit);
        metadata_set_resolution(metadata, resolution);
    }
    if (unit.size > 0 || find_value(description, "\ncf=", '\n').size > 0)
        metadata->kinds |= METADATA_CALIBRATION;
    return blob_append(&metadata->stack.calibration, description.data, description.size);
}

/* In micrometres; 0 if it is not given. */
static double ome_pixel_size(struct text pixels, char axis)
{
    char key[32];
    snprintf(key, sizeof key, " PhysicalSize%cUnit=\"", axis);
    struct text unit = find_value(pixels, key, '"');
    snprintf(key, sizeof key, " PhysicalSize%c=\"", axis);
    return find_number(pixels, key, '"') * (unit.size > 0 ? unit_length(unit) / 1e-6 : 1);
}

/* `pixels` holds the attributes of the first image's element of that name. */
static bool read_ome(struct text pixels, struct metadata *metadata, struct stack_layout *layout)
{
    struct stack *stack = &metadata->stack;
    *stack = (struct stack){.channels = find_count(pixels, " SizeC=\"", '"'),
                            .slices = find_count(pixels, " SizeZ=\"", '"'),
                            .frames = find_count(pixels, " SizeT=\"", '"')};
    struct text order = find_value(pixels, " DimensionOrder=\"", '"');
    for (size_t i = 0; i < order.size && order.data[i] != 'C'; i++)
        layout->channel_step *= order.data[i] == 'Z'   ? stack->slices
                                : order.data[i] == 'T' ? stack->frames
                                                       : 1;
    /* ImageJ cannot say that frames come faster than slices. */
    if (stack->slices > 1 && stack->frames > 1 &&
        memchr(order.data, 'T', order.size) < memchr(order.data, 'Z', order.size))
        *stack =
            (struct stack){.channels = stack->channels, .slices = 1, .frames = stack->frames * stack->slices};
    metadata->kinds |= METADATA_OME;

    double x = ome_pixel_size(pixels, 'X'), y = ome_pixel_size(pixels, 'Y'), z = ome_pixel_size(pixels, 'Z');
    if (!(x > 0 && y > 0))
        return true;
    char lines[64], spacing[NUMBER_TEXT_SIZE];
    format_number(spacing, DTYPE_F64, &z);
    snprintf(lines, sizeof lines, "\nunit=micron%s%s", z > 0 ? "\nspacing=" : "", z > 0 ? spacing : "");
    metadata_set_resolution(metadata, (struct resolution){1 / x, 1 / y, 1e-6});
    metadata->kinds |= METADATA_CALIBRATION;
    return blob_append(&stack->calibration, lines, strlen(lines));
}

static bool starts_with(struct text text, const char *start)
{
    return text.size >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

bool stack_read(const struct ifd *first, struct metadata *metadata, struct stack_layout *layout)
{
    struct text description = ifd_text(first, TIFFTAG_IMAGEDESCRIPTION);
    struct text pixels = find_value(description, "<Pixels", '>');
    uint64_t planes = ifd_find(first, TAG_METAMORPH_PLANES).count;
    *layout = (struct stack_layout){.images = planes <= MOST_PAGES ? planes : 0, .channel_step = 1};
    if (starts_with(description, "ImageJ="))
        return read_imagej(description, metadata, layout);
    if (pixels.size > 0 && find_value(description, "<OME", '>').size > 0)
        return read_ome(pixels, metadata, layout);
    /* tifffile puts the array's shape there. */
    if (description.size > 0 && !starts_with(description, "{\"shape\": "))
        metadata->kinds |= METADATA_COMMENTS;
    return true;
}

static void copy_lines(FILE *out, struct blob lines, const char *const *keys)
{
    for (; lines.data && *keys; keys++) {
        struct text value = find_value((struct text){(const char *)lines.data, lines.size}, *keys, '\n');
        if (value.size > 0)
            fprintf(out, "%s%.*s", *keys, TEXT_ARG(value));
    }
}

static bool has_line(struct blob lines, const char *start)
{
    return lines.data && memmem(lines.data, lines.size, start, strlen(start));
}

static void describe(FILE *out, struct writing *writing)
{
    static const char *const units[] = {"\nunit=", "\nyunit=", NULL};
    static const char *const origins[] = {"\nxorigin=", "\nyorigin=", NULL};
    static const char *const of_pages[] = {
        "\nzunit=", "\nspacing=", "\nzorigin=", "\ntunit=", "\nfinterval=", "\nfps=", NULL};
    static const char *const of_values[] = {
        "\ncf=", "\nc0=", "\nc1=", "\nc2=", "\nc3=", "\nc4=", "\nvunit=", NULL};
    const struct image *image = &writing->image;
    struct stack stack = writing->metadata.stack;
    bool has_same_pages = image->pages == writing->metadata.pages;
    if (!has_same_pages)
        stack = (struct stack){
            .channels = 1, .slices = image->pages, .frames = 1, .calibration = stack.calibration};
    if (writing->metadata.stack.has_joined_pages)
        stack.channels = image->channels;
    fprintf(out,
            "ImageJ=1.11a\nimages=%" PRIu64 "\nchannels=%" PRIu64 "\nslices=%" PRIu64 "\nframes=%" PRIu64
            "\nhyperstack=true",
            stack.channels * stack.slices * stack.frames, stack.channels, stack.slices, stack.frames);
    if (stack.channels > 1)
        fputs("\nmode=composite", out);
    bool is_measured = writing->has_same_geometry || writing->is_rescaled;
    if (is_measured)
        copy_lines(out, stack.calibration, units);
    if (writing->has_same_geometry)
        copy_lines(out, stack.calibration, origins);
    else if (is_measured &&
             (has_line(stack.calibration, origins[0]) || has_line(stack.calibration, origins[1])))
        note(writing->notes, "the calibration's origin dropped, as the picture was resized");
    if (is_measured && has_same_pages)
        copy_lines(out, stack.calibration, of_pages);
    if (image->dtype == writing->origin->dtype)
        copy_lines(out, stack.calibration, of_values);
    else if (has_line(stack.calibration, of_values[0]))
        note(writing->notes, "the values' calibration dropped, as their dtype has changed");
    fputc('\n', out);
    writing->carried |= is_measured ? METADATA_CALIBRATION : 0;
}

bool stack_write(TIFF *tiff, struct writing *writing)
{
    char *description = NULL;
    size_t size;
    if (writing->metadata.stack.channels == 0)
        return true;
    FILE *out = open_memstream(&description, &size);
    if (!out)
        return false;
    describe(out, writing);
    bool good = fclose(out) == 0 && TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description);
    free(description);
    return good;
}
