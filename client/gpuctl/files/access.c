#include "client/gpuctl/files/access.h"

#include "client/gpuctl/base/report.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

struct attributes {
    char names[XATTR_LIST_MAX];
    char value[XATTR_SIZE_MAX];
};

static bool starts_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* ACLs, local and NFS's, are the system's attributes. Capabilities and signatures belong to the old content.
 */
static bool copy_attributes(int fd, const char *path)
{
    struct attributes *all = or_exit(malloc(sizeof *all));
    ssize_t size = listxattr(path, all->names, sizeof all->names);
    bool has_acls = size >= 0 || errno == ENOTSUP;
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(all->names + at) + 1) {
        const char *name = all->names + at;
        bool is_acl = starts_with(name, "system.");
        if (!is_acl && !starts_with(name, "user.") && strcmp(name, "security.selinux") != 0)
            continue;
        ssize_t length = getxattr(path, name, all->value, sizeof all->value);
        if ((length < 0 || fsetxattr(fd, name, all->value, (size_t)length, 0) != 0) && is_acl)
            has_acls = false;
    }
    free(all);
    return has_acls;
}

bool access_copy(int fd, const char *path, const struct stat *old)
{
    /* It may have taken its folder's default ACL. */
    fremovexattr(fd, "system.posix_acl_access");
    /* Some file systems refuse changes that would change nothing, so the outcome is what counts. */
    (void)!fchown(fd, old->st_uid, old->st_gid);
    fchmod(fd, old->st_mode & ACCESSPERMS);
    struct stat now;
    return copy_attributes(fd, path) && fstat(fd, &now) == 0 && now.st_uid == old->st_uid &&
           now.st_gid == old->st_gid && ((now.st_mode ^ old->st_mode) & ACCESSPERMS) == 0;
}
