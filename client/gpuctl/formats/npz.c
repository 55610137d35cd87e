/* NumPy's .npz: a zip archive of .npy files. Minizip reads its directory. */
#include "client/gpuctl/formats/packed.h"
#include "client/gpuctl/formats/samples.h"

#include <libdeflate.h>
#include <minizip/unzip.h>
#include <stdio.h>

enum { NAME_SIZE = 1024, NAME_LIST_SIZE = 240 };

static const char suffix[] = ".npy";

struct archive {
    const struct reading *reading;
    uint64_t position;
};

static void *on_open(void *archive, const void *name, int mode)
{
    (void)name;
    (void)mode;
    return archive;
}

static uLong on_read(void *context, void *stream, void *bytes, uLong wanted)
{
    (void)stream;
    struct archive *archive = context;
    if (archive->position >= archive->reading->size)
        return 0;
    size_t left = archive->reading->size - archive->position, count = wanted < left ? wanted : left;
    memcpy(bytes, archive->reading->data + archive->position, count);
    archive->position += count;
    return count;
}

static ZPOS64_T on_tell(void *archive, void *stream)
{
    (void)stream;
    return ((struct archive *)archive)->position;
}

static long on_seek(void *context, void *stream, ZPOS64_T offset, int whence)
{
    (void)stream;
    struct archive *archive = context;
    archive->position = offset + (whence == ZLIB_FILEFUNC_SEEK_CUR   ? archive->position
                                  : whence == ZLIB_FILEFUNC_SEEK_END ? archive->reading->size
                                                                     : 0);
    return 0;
}

static int on_close_or_error(void *archive, void *stream)
{
    (void)archive;
    (void)stream;
    return 0;
}

static int corrupt(const struct reading *reading)
{
    return bad_file(reading->err, "the .npz or zip file is truncated or corrupt");
}

static void list_name(char list[NAME_LIST_SIZE], struct text name)
{
    char shown[QUOTED_SIZE];
    size_t used = strlen(list);
    if (used > 0 && list[used - 1] == '.')
        return;
    bool fits = used + strlen(quoted(shown, name)) + sizeof ", , ..." <= NAME_LIST_SIZE;
    snprintf(list + used, NAME_LIST_SIZE - used, "%s%s", used ? ", " : "", fits ? shown : "...");
}

/* Makes the wanted array the current entry. */
static int choose_array(const struct reading *reading, unzFile zip)
{
    const char *wanted = reading->options->array;
    char name[NAME_SIZE] = "", list[NAME_LIST_SIZE] = "", shown[QUOTED_SIZE];
    size_t count = 0;
    unz64_file_pos last;
    int status = unzGoToFirstFile(zip);
    for (; status == UNZ_OK; status = unzGoToNextFile(zip)) {
        if (unzGetCurrentFileInfo64(zip, NULL, name, sizeof name - 1, NULL, 0, NULL, 0) != UNZ_OK)
            return corrupt(reading);
        const char *dot = strrchr(name, '.');
        if (!dot || strcmp(dot, suffix) != 0)
            continue;
        struct text stem = {name, dot - name};
        if (wanted && (text_is(stem, wanted) || strcmp(name, wanted) == 0))
            return 0;
        list_name(list, stem);
        unzGetFilePos64(zip, &last);
        count++;
    }
    if (status != UNZ_END_OF_LIST_OF_FILE)
        return corrupt(reading);
    if (count == 0)
        return bad_file(reading->err, "the file is a zip archive (as .xlsx is) with no .npy file in it; "
                                      "unpack it, or save it as .npy or CSV");
    if (wanted)
        return error_set(reading->err, ERR_BAD_REQUEST, "there is no array %s; the arrays are %s",
                         quoted(shown, text_of(wanted)), list);
    if (count > 1)
        return error_set(reading->err, ERR_BAD_REQUEST,
                         "the file has %zu arrays (%s); choose with --array NAME", count, list);
    return unzGoToFilePos64(zip, &last) == UNZ_OK ? 0 : corrupt(reading);
}

static int inflate_entry(const struct reading *reading, size_t size, struct unpacked *content)
{
    if (size > unpacked_limit(reading))
        return unpacks_too_far(reading);
    if (size / DEFLATE_BEST_RATIO > content->size)
        return corrupt(reading);
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    content->memory = allocate_bulk(size + 1);
    int code = inflater && content->memory ? 0 : out_of_memory(reading->err);
    if (code == 0 && libdeflate_deflate_decompress(inflater, content->data, content->size, content->memory,
                                                   size, NULL) != LIBDEFLATE_SUCCESS)
        code = corrupt(reading);
    libdeflate_free_decompressor(inflater);
    content->data = content->memory;
    content->size = size;
    return code;
}

static int unpack_entry(const struct reading *reading, unzFile zip, struct unpacked *content)
{
    enum { STORED = 0, ENCRYPTED = 1 };
    unz_file_info64 entry;
    if (unzGetCurrentFileInfo64(zip, &entry, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK)
        return corrupt(reading);
    if (entry.flag & ENCRYPTED ||
        (entry.compression_method != STORED && entry.compression_method != Z_DEFLATED))
        return bad_file(
            reading->err,
            "the array is encrypted, or compressed in a way that NumPy does not write; unpack it");
    if (unzOpenCurrentFile2(zip, NULL, NULL, true) != UNZ_OK)
        return corrupt(reading);
    uint64_t offset = unzGetCurrentFileZStreamPos64(zip);
    if (offset > reading->size || entry.compressed_size > reading->size - offset)
        return corrupt(reading);
    *content = (struct unpacked){.data = reading->data + offset, .size = entry.compressed_size};
    int code =
        entry.compression_method == STORED ? 0 : inflate_entry(reading, entry.uncompressed_size, content);
    if (code == 0 && (libdeflate_crc32(0, content->data, content->size) != entry.crc || content->size < 6 ||
                      memcmp(content->data, "\x93NUMPY", 6) != 0))
        code = corrupt(reading);
    return code;
}

int unpack_npz(struct reading *reading, struct unpacked *content)
{
    struct archive archive = {.reading = reading};
    zlib_filefunc64_def access = {.zopen64_file = on_open,
                                  .zread_file = on_read,
                                  .ztell64_file = on_tell,
                                  .zseek64_file = on_seek,
                                  .zclose_file = on_close_or_error,
                                  .zerror_file = on_close_or_error,
                                  .opaque = &archive};
    unzFile zip = unzOpen2_64("", &access);
    if (!zip)
        return corrupt(reading);
    int code = choose_array(reading, zip);
    if (code == 0)
        code = unpack_entry(reading, zip, content);
    unzClose(zip);
    return code;
}
