#include "client/gpuctl/formats/tiff/file.h"

#include <stdio.h>

static tmsize_t on_read(thandle_t handle, void *bytes, tmsize_t wanted)
{
    struct tiff_file *file = handle;
    if (file->position >= file->size)
        return 0;
    size_t left = file->size - file->position, count = (size_t)wanted < left ? (size_t)wanted : left;
    memcpy(bytes, file->data + file->position, count);
    file->position += count;
    return (tmsize_t)count;
}

static bool make_room(struct tiff_file *file, size_t end)
{
    if (end <= file->capacity)
        return true;
    uint8_t *grown = realloc(file->data, 2 * end);
    if (grown) {
        file->data = grown;
        file->capacity = 2 * end;
    }
    return grown != NULL;
}

bool tiff_reserve(struct tiff_file *file, size_t bytes)
{
    bool has_room = make_room(file, file->size + bytes);
    file->size += has_room ? bytes : 0;
    return has_room;
}

static tmsize_t on_write(thandle_t handle, void *bytes, tmsize_t count)
{
    struct tiff_file *file = handle;
    size_t end = file->position + count;
    if (!make_room(file, end))
        return -1;
    if (file->position > file->size)
        memset(file->data + file->size, 0, file->position - file->size);
    memcpy(file->data + file->position, bytes, count);
    file->position = end;
    file->size = end > file->size ? end : file->size;
    return count;
}

static toff_t on_seek(thandle_t handle, toff_t offset, int whence)
{
    struct tiff_file *file = handle;
    return file->position =
               offset + (whence == SEEK_CUR   ? file->position
                         : whence == SEEK_END ? (file->apparent_end ? file->apparent_end : file->size)
                                              : 0);
}

static int on_close(thandle_t handle)
{
    (void)handle;
    return 0;
}

static toff_t on_size(thandle_t handle)
{
    return ((struct tiff_file *)handle)->size;
}

static int on_map(thandle_t handle, void **base, toff_t *size)
{
    struct tiff_file *file = handle;
    *base = file->data;
    *size = file->size;
    return 1;
}

static int on_error(TIFF *tiff, void *context, const char *module, const char *format, va_list args)
{
    (void)tiff;
    (void)module;
    struct tiff_file *file = context;
    if (file->problem[0])
        return 1;
    vsnprintf(file->problem, sizeof file->problem, format, args);
    for (char *c = file->problem; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = ' ';
    return 1;
}

/* The fax and JPEG decoders only warn of damaged samples. Other warnings are about metadata. */
static int on_warning(TIFF *tiff, void *context, const char *module, const char *format, va_list args)
{
    bool damaged = module && (strncmp(module, "Fax", 3) == 0 || strcmp(module, "JPEGLib") == 0);
    return damaged ? on_error(tiff, context, module, format, args) : 1;
}

bool tiff_open(struct tiff_file *file, const char *mode)
{
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return false;
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, file);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, file);
    file->tiff = TIFFClientOpenExt("TIFF", mode, file, on_read, on_write, on_seek, on_close, on_size, on_map,
                                   NULL, options);
    TIFFOpenOptionsFree(options);
    return file->tiff != NULL;
}

int tiff_corrupt(const struct tiff_file *file, struct error *err)
{
    return bad_file(err, "the TIFF file is truncated or corrupt%s%s", file->problem[0] ? ": " : "",
                    file->problem);
}
