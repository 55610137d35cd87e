#include "daemon/metrics/log_place.h"

#include "protocol/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

void log_place_make_folders(const char *path)
{
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0750);
    }
}

/* By name, since statfs cannot tell one FUSE file system from another. */
bool log_place_is_shared(const char *path)
{
    static const char *const shared_types[] = {
        "nfs",  "nfs4",  "cifs",  "smb3",   "lustre", "gpfs",           "beegfs",         "ceph",       "afs",
        "gfs2", "ocfs2", "panfs", "wekafs", "pvfs2",  "fuse.ceph-fuse", "fuse.glusterfs", "fuse.sshfs", NULL};
    struct stat info;
    FILE *mounts = stat(path, &info) == 0 ? fopen("/proc/self/mountinfo", "re") : NULL;
    if (!mounts)
        return false;
    bool shared = false;
    char *line = NULL, type[32];
    for (size_t size = 0; !shared && getline(&line, &size, mounts) > 0;) {
        unsigned major, minor;
        const char *rest = strstr(line, " - ");
        shared = sscanf(line, "%*d %*d %u:%u", &major, &minor) == 2 && makedev(major, minor) == info.st_dev &&
                 rest && sscanf(rest, " - %31s", type) == 1 && text_find(text_of(type), shared_types) >= 0;
    }
    free(line);
    fclose(mounts);
    return shared;
}

/* False only if another daemon has it. */
static bool claim(const char *path)
{
    char lock_path[PATH_MAX + 8];
    snprintf(lock_path, sizeof lock_path, "%s.lock", path);
    int fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return true;
    close(fd);
    return false;
}

void log_place_claim(char path[PATH_MAX])
{
    char host[HOST_NAME_MAX + 2] = "", number[16] = "";
    log_place_make_folders(path);
    char *name = strrchr(path, '/') + 1;
    *name = '\0';
    if (log_place_is_shared(path) && gethostname(host + 1, HOST_NAME_MAX + 1) == 0)
        host[0] = '-';
    for (unsigned next = 2;; next++) {
        size_t room = PATH_MAX - (size_t)(name - path);
        if ((size_t)snprintf(name, room, "jobs%s%s.db", host, number) >= room || claim(path))
            return;
        snprintf(number, sizeof number, ".%u", next);
    }
}
