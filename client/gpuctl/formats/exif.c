#include "client/gpuctl/formats/exif.h"

#include "client/gpuctl/formats/ifd.h"

int exif_read(struct metadata *metadata, const uint8_t *data, size_t size)
{
    enum { PREFIX_SIZE = 6, TAG_YCBCR_POSITIONING = 531 };
    size_t prefix = size >= PREFIX_SIZE && memcmp(data, "Exif", 5) == 0 ? PREFIX_SIZE : 0;
    struct ifd ifd;
    if (!ifd_first(&ifd, data + prefix, size - prefix))
        return 1;
    for (size_t i = 0; i < ifd.count; i++) {
        unsigned tag = ifd_field(&ifd, i).tag;
        if (tag != TAG_ORIENTATION && tag != TAG_X_RESOLUTION && tag != TAG_Y_RESOLUTION &&
            tag != TAG_RESOLUTION_UNIT && tag != TAG_YCBCR_POSITIONING)
            metadata->kinds |= METADATA_EXIF;
    }
    if (metadata->resolution.metres == 0)
        metadata_set_resolution(metadata, ifd_resolution(&ifd));
    double orientation = ifd_number(&ifd, TAG_ORIENTATION, 1);
    return orientation >= 1 && orientation <= 8 ? (int)orientation : 1;
}
