/* The steps that every writer shares. */
#include "client/gpuctl/formats/samples.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

int write_bytes(struct writing *writing, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(writing->fd, (const char *)bytes + done, size - done);
        if (count >= 0) {
            done += count;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = writing->fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            writing->write_errno = errno;
            return error_set(writing->err, ERR_IO, "cannot write: %m");
        }
    }
    return 0;
}

int write_reordered(struct writing *writing, size_t count, enum dtype dtype, bool big_endian,
                    size_t bgr_channels)
{
    enum { PIECE_BYTES = 96 << 10 }; /* whole pixels of any size */
    size_t sample_size = dtype_size(dtype), piece = PIECE_BYTES / sample_size;
    if ((!big_endian || sample_size == 1) && !bgr_channels)
        return write_bytes(writing, writing->samples, count * sample_size);
    char *buffer = malloc(PIECE_BYTES);
    int code = buffer ? 0 : out_of_memory(writing->err);
    for (size_t done = 0; done < count && code == 0; done += piece) {
        const char *from = (const char *)writing->samples + done * sample_size;
        size_t samples = count - done < piece ? count - done : piece;
        if (big_endian)
            swap_bytes(buffer, from, samples, sample_size);
        else
            memcpy(buffer, from, samples * sample_size);
        if (bgr_channels)
            swap_red_blue(buffer, samples / bgr_channels, bgr_channels, sample_size);
        code = write_bytes(writing, buffer, samples * sample_size);
    }
    free(buffer);
    return code;
}
