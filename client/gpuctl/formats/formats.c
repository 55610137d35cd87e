/* The formats' names, and the wording of notes. */
#include "client/gpuctl/formats/codec.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

enum { MAX_EXTENSIONS = 6 };

static const struct {
    const char *name;
    const char *extensions[MAX_EXTENSIONS]; /* the usual one first */
} formats[FORMAT_COUNT] = {
    [FORMAT_RAW] = {"raw", {"raw", "bin", "rgb", "rgba", "gray", "grey"}},
    [FORMAT_NPY] = {".npy", {"npy"}},
    [FORMAT_TEXT] = {"text", {"txt"}},
    [FORMAT_CSV] = {"CSV", {"csv"}},
    [FORMAT_TSV] = {"TSV", {"tsv", "tab"}},
    [FORMAT_PNG] = {"PNG", {"png"}},
    [FORMAT_JPEG] = {"JPEG", {"jpg", "jpeg", "jpe", "jfif"}},
    [FORMAT_TIFF] = {"TIFF", {"tif", "tiff"}},
    [FORMAT_WEBP] = {"WebP", {"webp"}},
    [FORMAT_PNM] = {"PNM", {"pnm"}},
    [FORMAT_PBM] = {"PBM", {"pbm"}},
    [FORMAT_PGM] = {"PGM", {"pgm"}},
    [FORMAT_PPM] = {"PPM", {"ppm"}},
    [FORMAT_PAM] = {"PAM", {"pam"}},
    [FORMAT_PFM] = {"PFM", {"pfm"}},
};

bool format_from_extension(const char *extension, enum file_format *format)
{
    for (int f = 0; f < FORMAT_COUNT; f++) {
        for (int i = 0; i < MAX_EXTENSIONS && formats[f].extensions[i]; i++) {
            if (strcasecmp(extension, formats[f].extensions[i]) == 0) {
                *format = f;
                return true;
            }
        }
    }
    return false;
}

const char *format_extension(enum file_format format)
{
    return formats[format].extensions[0];
}

const char *format_name(enum file_format format)
{
    return formats[format].name;
}

bool format_is_text(enum file_format format)
{
    return format >= FORMAT_TEXT && format <= FORMAT_TSV;
}

bool format_is_image(enum file_format format)
{
    return format >= FORMAT_PNG;
}

bool image_of_array(const struct array_type *type, struct image *image)
{
    if (type->rank < 2 || type->rank > 4 || array_count(type) == 0)
        return false;
    const uint64_t *page = type->shape + (type->rank == 4);
    *image = (struct image){.dtype = type->dtype,
                            .pages = type->rank == 4 ? type->shape[0] : 1,
                            .height = page[0],
                            .width = page[1],
                            .channels = type->rank == 2 ? 1 : page[2]};
    return image->channels <= 4;
}

struct array_type array_of_image(const struct image *image)
{
    if (image->pages != 1)
        return (struct array_type){
            image->dtype, 4, {image->pages, image->height, image->width, image->channels}};
    if (image->channels != 1)
        return (struct array_type){image->dtype, 3, {image->height, image->width, image->channels}};
    return (struct array_type){image->dtype, 2, {image->height, image->width}};
}

void note(struct notes *notes, const char *format, ...)
{
    char addition[sizeof notes->text];
    va_list args;
    va_start(args, format);
    vsnprintf(addition, sizeof addition, format, args);
    va_end(args);

    size_t used = strlen(notes->text);
    if (used > 0)
        used += text_copy_utf8(notes->text + used, sizeof notes->text - used, text_of("; "));
    text_copy_utf8(notes->text + used, sizeof notes->text - used, text_of(addition));
}

const char *quoted(char out[QUOTED_SIZE], struct text text)
{
    size_t used = 0;
    out[used++] = '\'';
    while (text.size > 0 && used + sizeof "\\xff...'" <= QUOTED_SIZE) {
        size_t length = text_printable_size(text);
        if (length > 0) {
            memcpy(out + used, text.data, length);
            used += length;
        } else {
            used += sprintf(out + used, "\\x%02x", (uint8_t)text.data[0]);
            length = 1;
        }
        text.data += length;
        text.size -= length;
    }
    snprintf(out + used, QUOTED_SIZE - used, "%s'", text.size > 0 ? "..." : "");
    return out;
}
