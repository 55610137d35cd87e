#include "client/gpuctl/formats/foreign.h"

#include "client/gpuctl/formats/samples.h"

#include <strings.h>

#define AT(offset, bytes) offset, sizeof bytes - 1, bytes
#define CONVERT_IMAGE " image; convert it to PNG, JPEG, TIFF, WebP or PNM"

static const struct {
    ptrdiff_t offset; /* from the end if negative */
    size_t size;
    const char *bytes, *refusal, *extension;
} formats[] = {
    {AT(4, "ftyphei"), .refusal = "a HEIC" CONVERT_IMAGE},
    {AT(4, "ftypmif1"), .refusal = "a HEIF" CONVERT_IMAGE},
    {AT(4, "ftypavi"), .refusal = "an AVIF" CONVERT_IMAGE},
    {AT(4, "JXL \r\n"), .refusal = "a JPEG XL" CONVERT_IMAGE},
    {AT(4, "jP  \r\n"), .refusal = "a JPEG 2000" CONVERT_IMAGE},
    {AT(-18, "TRUEVISION-XFILE.\0"), .refusal = "a TGA" CONVERT_IMAGE, .extension = "tga"},
    {AT(0, "8BPS\0"), .refusal = "a Photoshop (PSD)" CONVERT_IMAGE},
    {AT(0, "v/1\x01"), .refusal = "an OpenEXR image; convert it to TIFF or PFM"},
    {AT(0, "SIMPLE  =   "), .refusal = "a FITS file; save the array as .npy or TIFF"},
    {AT(128, "DICM\2\0"), .refusal = "a DICOM image; convert it to TIFF or .npy", .extension = "dcm"},
    {AT(344, "n+1\0"), .refusal = "a NIfTI volume; save the array as .npy"},
    {AT(0, "YUV4MPEG2 "), .refusal = "a YUV video; convert its frames to PNG"},
    {AT(0, "%PDF-"), .refusal = "a PDF document; export its pages as PNG or TIFF"},
    {AT(0, "PAR1\x15"), .refusal = "a Parquet table; save it as CSV or .npy", .extension = "parquet"},
    {AT(0, "\x89HDF\r\n"), .refusal = "an HDF5 file; save the array as .npy"},
    {AT(257, "ustar\0"), .refusal = "a tar archive; unpack it", .extension = "tar"},
    {AT(257, "ustar  \0"), .refusal = "a tar archive; unpack it"},
    {AT(4, "1AY&SY"), .refusal = "compressed with bzip2; pipe it through bzcat"},
    {AT(0, "\3757zXZ\0"), .refusal = "compressed with xz; pipe it through xzcat"},
    {AT(0, "\x28\xb5\x2f\xfd"), .refusal = "compressed with zstd; pipe it through zstdcat"},
};

/* Raw samples start with these four bytes too, so the first icon must also follow the directory. */
static bool is_icon(const uint8_t *data, size_t size)
{
    enum { HEADER_SIZE = 6, ENTRY_SIZE = 16 };
    return size >= HEADER_SIZE + ENTRY_SIZE && memcmp(data, "\0\0\1\0", 4) == 0 &&
           load_le32(data + HEADER_SIZE + 12) == HEADER_SIZE + ENTRY_SIZE * load_le16(data + 4);
}

const char *foreign_by_content(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        size_t at = formats[i].offset + (formats[i].offset < 0 ? size : 0);
        if (at <= size && formats[i].size <= size - at &&
            memcmp(data + at, formats[i].bytes, formats[i].size) == 0)
            return formats[i].refusal;
    }
    return is_icon(data, size) ? "an ICO" CONVERT_IMAGE : NULL;
}

const char *foreign_by_extension(const char *extension)
{
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (formats[i].extension && strcasecmp(extension, formats[i].extension) == 0)
            return formats[i].refusal;
    return NULL;
}
