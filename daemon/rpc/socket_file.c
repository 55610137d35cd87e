#include "daemon/rpc/socket_file.h"

#include "protocol/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BACKLOG = 4096, LOCK_RETRY_US = 5000 };

static bool is_at(const struct socket_file *file, int (*find)(struct sockaddr_un *, struct error *))
{
    struct sockaddr_un address;
    struct error err;
    return find(&address, &err) == 0 && strcmp(address.sun_path, file->address.sun_path) == 0;
}

bool socket_file_is_private(const struct socket_file *file)
{
    return is_at(file, address_of_user) || is_at(file, address_of_visible_gpus);
}

/* A daemon on the user's plain path also answers those who see the same GPUs as it does. */
static bool find_second_name(const struct socket_file *file, struct sockaddr_un *second)
{
    struct error err;
    return is_at(file, address_of_user) && !is_at(file, address_of_visible_gpus) &&
           address_of_visible_gpus(second, &err) == 0;
}

static bool names_file(const char *path, dev_t device, ino_t inode)
{
    struct stat info;
    return lstat(path, &info) == 0 && info.st_dev == device && info.st_ino == inode;
}

static bool someone_listens(const struct sockaddr_un *address)
{
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return false;
    bool listens = connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN;
    close(probe);
    return listens;
}

/* Keeps the descriptor that it has, unless that file has been deleted. */
static int open_lock(struct socket_file *file, const char *lock_path, struct error *err)
{
    struct stat held;
    if (file->lock_fd >= 0 && fstat(file->lock_fd, &held) == 0 &&
        names_file(lock_path, held.st_dev, held.st_ino))
        return 0;
    int fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return error_set(err, ERR_IO, "cannot open %s: %s", lock_path, strerror(errno));
    if (file->lock_fd >= 0)
        close(file->lock_fd);
    file->lock_fd = fd;
    return 0;
}

static int take_lock(struct socket_file *file, uint64_t patience_ns, struct error *err)
{
    char lock_path[sizeof file->address.sun_path + 8];
    snprintf(lock_path, sizeof lock_path, "%s.lock", file->address.sun_path);
    if (open_lock(file, lock_path, err))
        return err->code;
    for (uint64_t give_up = clock_ns() + patience_ns;; usleep(LOCK_RETRY_US)) {
        bool locked = flock(file->lock_fd, LOCK_EX | LOCK_NB) == 0;
        if (someone_listens(&file->address))
            return error_set(err, ERR_IO, "a daemon is already listening on %s", file->address.sun_path);
        if (locked)
            return 0;
        if (clock_ns() >= give_up)
            return error_set(err, ERR_IO, "another daemon holds %s", lock_path);
    }
}

int socket_file_create(struct socket_file *file, uint64_t patience_ns, int *fd, struct error *err)
{
    const char *path = file->address.sun_path;
    if ((socket_file_is_private(file) && address_check_private(&file->address, true, err)) ||
        take_lock(file, patience_ns, err))
        return err->code;

    struct stat info;
    if (lstat(path, &info) == 0 && !S_ISSOCK(info.st_mode))
        return error_set(err, ERR_IO, "%s exists, and is not a socket; choose another path", path);
    unlink(path);

    /* No one can connect before listen, so the mode is in place in time. */
    int made = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (made < 0 || bind(made, (struct sockaddr *)&file->address, sizeof file->address) != 0 ||
        chmod(path, file->mode) != 0 || lstat(path, &info) != 0 || listen(made, BACKLOG) != 0) {
        error_format(err, ERR_IO, "cannot listen on %s: %s", path, strerror(errno));
        if (made >= 0)
            close(made);
        return ERR_IO;
    }
    file->device = info.st_dev;
    file->inode = info.st_ino;
    *fd = made;

    struct sockaddr_un second;
    if (find_second_name(file, &second) && !someone_listens(&second)) {
        unlink(second.sun_path);
        /* Unlike a symbolic link, this cannot come to lead to a later daemon. Without it, clients start one.
         */
        (void)!link(path, second.sun_path);
    }
    return 0;
}

enum socket_state socket_file_check(const struct socket_file *file)
{
    if (file->lock_fd < 0 || names_file(file->address.sun_path, file->device, file->inode))
        return SOCKET_OURS;
    return someone_listens(&file->address) ? SOCKET_TAKEN : SOCKET_MISSING;
}

void socket_file_remove(const struct socket_file *file)
{
    struct sockaddr_un second;
    if (file->lock_fd < 0)
        return;
    if (find_second_name(file, &second) && names_file(second.sun_path, file->device, file->inode))
        unlink(second.sun_path);
    if (names_file(file->address.sun_path, file->device, file->inode))
        unlink(file->address.sun_path);
}
