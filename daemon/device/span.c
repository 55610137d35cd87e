#include "daemon/device/span.h"

#include "daemon/base/inherited.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int span_check_readable(const struct host_span *span, struct error *err)
{
    struct stat info;
    if (span->memory)
        return 0;
    if (fstat(span->fd, &info) != 0)
        return error_set(err, ERR_IO, "cannot examine the region's file: %s", strerror(errno));
    uint64_t end = span->offset + span->bytes, size = (uint64_t)info.st_size;
    if (end <= size)
        return 0;
    enum error_code code = end <= span->attached_size ? ERR_IO : ERR_BAD_REQUEST;
    return error_set(err, code,
                     "the input ends at byte %" PRIu64 ", but the region's file %s %" PRIu64 " bytes", end,
                     code == ERR_IO ? "has shrunk to" : "has", size);
}

int span_read(const struct host_span *span, uint64_t at, void *to, size_t bytes, struct error *err)
{
    if (span->memory) {
        memcpy(to, span->memory + at, bytes);
        return 0;
    }
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(span->fd, (char *)to + done, bytes - done, (off_t)(span->offset + at + done));
        if (got == 0)
            return error_set(err, ERR_IO, "the region's file shrank while it was being read");
        if (got < 0 && errno != EINTR)
            return error_set(err, ERR_IO, "cannot read the region's file: %s", strerror(errno));
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

int span_write(const struct host_span *span, uint64_t at, const void *from, size_t bytes, struct error *err)
{
    if (span->memory) {
        memcpy(span->memory + at, from, bytes);
        return 0;
    }
    for (size_t done = 0; done < bytes;) {
        ssize_t put =
            pwrite(span->fd, (const char *)from + done, bytes - done, (off_t)(span->offset + at + done));
        if (put == 0 || (put < 0 && errno != EINTR))
            return error_set(err, ERR_IO, "cannot write the region's file: %s%s", strerror(put ? errno : EIO),
                             inherited_blame(put ? errno : EIO));
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}
