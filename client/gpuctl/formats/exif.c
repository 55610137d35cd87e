#include "client/gpuctl/formats/exif.h"

#include <stdbool.h>
#include <string.h>

enum { TAG_ORIENTATION = 274, TYPE_SHORT = 3, TYPE_LONG = 4, ENTRY_SIZE = 12 };

static uint32_t load(const uint8_t *bytes, int size, bool big_endian)
{
    uint32_t value = 0;
    for (int i = 0; i < size; i++)
        value = value << 8 | bytes[big_endian ? i : size - 1 - i];
    return value;
}

int exif_orientation(const uint8_t *data, size_t size)
{
    if (size >= 6 && memcmp(data, "Exif", 5) == 0) {
        data += 6;
        size -= 6;
    }
    if (size < 8 || (memcmp(data, "II*\0", 4) != 0 && memcmp(data, "MM\0*", 4) != 0))
        return 1;
    bool big_endian = data[0] == 'M';
    size_t at = load(data + 4, 4, big_endian);
    if (at > size - 2)
        return 1;
    uint32_t entries = load(data + at, 2, big_endian);
    for (at += 2; entries > 0 && size - at >= ENTRY_SIZE; entries--, at += ENTRY_SIZE) {
        uint32_t type = load(data + at + 2, 2, big_endian);
        if (load(data + at, 2, big_endian) != TAG_ORIENTATION || (type != TYPE_SHORT && type != TYPE_LONG))
            continue;
        uint32_t value = load(data + at + 8, type == TYPE_SHORT ? 2 : 4, big_endian);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}
