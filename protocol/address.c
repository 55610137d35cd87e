#include "protocol/address.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int address_from_path(struct sockaddr_un *address, const char *path, struct error *err)
{
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof address->sun_path)
        return error_set(err, ERR_BAD_REQUEST, "the socket path \"%.200s\" has %zu bytes; it needs 1 to %zu",
                         path, length, sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, length);
    return 0;
}

int address_of_user(struct sockaddr_un *address, struct error *err)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    const char *temporary = getenv("TMPDIR");
    char path[PATH_MAX];
    if (runtime && *runtime)
        snprintf(path, sizeof path, "%s/gpujobd/gpujobd.sock", runtime);
    else
        snprintf(path, sizeof path, "%s/gpujobd-%u/gpujobd.sock",
                 temporary && *temporary ? temporary : "/tmp", geteuid());
    return address_from_path(address, path, err);
}

int address_check_private(const struct sockaddr_un *address, bool create, struct error *err)
{
    char folder[sizeof address->sun_path];
    memcpy(folder, address->sun_path, sizeof folder);
    char *slash = strrchr(folder, '/');
    if (slash)
        *slash = '\0';

    struct stat info;
    if (create && mkdir(folder, 0700) != 0 && errno != EEXIST)
        return error_set(err, ERR_IO, "cannot make %s: %s", folder, strerror(errno));
    if (lstat(folder, &info) != 0) {
        enum error_code code = errno == ENOENT ? ERR_NOT_FOUND : ERR_IO;
        return error_set(err, code, "%s: %s", folder, strerror(errno));
    }
    if (!S_ISDIR(info.st_mode) || info.st_uid != geteuid() || (info.st_mode & 022))
        return error_set(err, ERR_DENIED, "%s must be a folder of uid %u that no one else can write to",
                         folder, geteuid());
    return 0;
}
