/* A file is written without a name where the file system allows, and under a hidden one elsewhere. */
#include "client/gpuctl/files/whole_file.h"

#include "client/gpuctl/base/paths.h"
#include "client/gpuctl/base/report.h"
#include "client/gpuctl/files/access.h"
#include "client/gpuctl/files/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum { MAX_SYMLINKS = 40 };

/* The files with a hidden name. A signal handler takes the lock too, so it is held with signals blocked. */
static struct whole_file *named_files;
static atomic_flag named_files_lock = ATOMIC_FLAG_INIT;

static void lock_named_files(sigset_t *saved)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, saved);
    while (atomic_flag_test_and_set(&named_files_lock))
        poll(NULL, 0, 1);
}

static void unlock_named_files(const sigset_t *saved)
{
    atomic_flag_clear(&named_files_lock);
    pthread_sigmask(SIG_SETMASK, saved, NULL);
}

static void end_by_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (number == SIGBUS && info->si_code > 0 && mapping_recover(info->si_addr))
        return;
    sigset_t saved;
    lock_named_files(&saved); /* for good: no other thread may make a file now */
    for (const struct whole_file *file = named_files; file; file = file->next)
        unlink(file->temporary);
    report_erase_footer();
    signal(number, SIG_DFL);
    raise(number);
}

void whole_file_catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGBUS};
    struct sigaction action = {.sa_sigaction = end_by_signal, .sa_flags = SA_SIGINFO}, before;
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

static int refuse_write(struct error *err)
{
    return error_set(err, ERR_IO, "cannot write: %s", strerror(errno));
}

/* The only way for an ordinary user to name a nameless file goes through /proc. */
static int link_descriptor(int fd, const char *path)
{
    char entry[40];
    snprintf(entry, sizeof entry, "/proc/self/fd/%d", fd);
    return linkat(AT_FDCWD, entry, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

/* Gives the file a hidden name beside its path, creating it with `mode` if it is not open yet. A failure
 * leaves errno. */
static bool name_temporarily(struct whole_file *file, mode_t mode)
{
    static unsigned serial;
    sigset_t saved;
    bool named;
    lock_named_files(&saved);
    do {
        snprintf(file->temporary, sizeof file->temporary, "%.*s.gpuctl-%d-%u", path_folder_length(file->path),
                 file->path, getpid(), serial++);
        if (file->fd >= 0) {
            named = link_descriptor(file->fd, file->temporary) == 0;
        } else {
            file->fd = open(file->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
            named = file->fd >= 0;
        }
    } while (!named && errno == EEXIST);
    if (named) {
        file->next = named_files;
        named_files = file;
    } else {
        *file->temporary = '\0';
    }
    unlock_named_files(&saved);
    return named;
}

static void forget_temporary(struct whole_file *file)
{
    sigset_t saved;
    lock_named_files(&saved);
    struct whole_file **link = &named_files;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    *file->temporary = '\0';
    unlock_named_files(&saved);
}

/* Unlike realpath, this reaches the missing end of a dangling link. It stops at one in /proc, such as
 * /dev/fd/3, which stands for an open file rather than for a name. */
static bool follow_symlinks(char path[PATH_MAX])
{
    struct stat link, proc;
    for (int hops = 0; lstat(path, &link) == 0 && S_ISLNK(link.st_mode); hops++) {
        if (stat("/proc/self", &proc) == 0 && link.st_dev == proc.st_dev)
            break;
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target);
        if (length <= 0)
            return false;
        ssize_t kept = target[0] == '/' ? 0 : path_folder_length(path);
        errno = hops == MAX_SYMLINKS ? ELOOP : ENAMETOOLONG;
        if (hops == MAX_SYMLINKS || kept + length >= PATH_MAX)
            return false;
        memcpy(path + kept, target, (size_t)length);
        path[kept + length] = '\0';
    }
    return true;
}

static bool create_beside(struct whole_file *file, mode_t mode)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", path_folder_length(file->path), file->path);
    if (access("/proc/self/fd", X_OK) == 0)
        file->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    return file->fd >= 0 || name_temporarily(file, mode);
}

static int open_replacement(struct whole_file *file, const struct stat *old, struct error *err)
{
    if (!S_ISREG(old->st_mode))
        return error_set(err, ERR_IO, "cannot write: it exists and is not a plain file");
    if (access(file->path, W_OK) != 0)
        return refuse_write(err);
    if (create_beside(file, 0600) && access_copy(file->fd, file->path, old)) {
        if (old->st_nlink > 1)
            file->note = "its other hard links keep the old content";
        return 0;
    }
    if (file->fd < 0 && (errno == ENOSPC || errno == EDQUOT))
        return refuse_write(err);
    whole_file_close(file);
    file->overwrites = true;
    file->fd = memfd_create("gpuctl", MFD_CLOEXEC);
    return file->fd < 0 ? refuse_write(err) : 0;
}

int whole_file_open(struct whole_file *file, const char *path, enum symlinks symlinks, struct error *err)
{
    *file = (struct whole_file){.fd = -1};
    snprintf(file->path, sizeof file->path, "%s", path);

    /* stat comes first, as the kernel may forbid following a link. */
    struct stat old;
    bool exists = (symlinks == SYMLINKS_FOLLOWED ? stat(path, &old) : lstat(path, &old)) == 0;
    if ((!exists && errno != ENOENT) || (symlinks == SYMLINKS_FOLLOWED && !follow_symlinks(file->path)))
        return refuse_write(err);
    if (exists && !S_ISLNK(old.st_mode))
        return open_replacement(file, &old, err);
    if (exists)
        file->note = "it was a symbolic link, and is now a file; name it with -o to write through a link";
    return create_beside(file, 0666) ? 0 : refuse_write(err);
}

int whole_file_reserve(struct whole_file *file, uint64_t size, struct error *err)
{
    if (fallocate(file->fd, 0, 0, (off_t)size) == 0)
        return 0;
    if (errno == ENOSPC || errno == EDQUOT || ftruncate(file->fd, (off_t)size) != 0)
        return refuse_write(err);
    return 0;
}

/* A full disk is found before the old content is touched, and signals wait until the copy is done. */
static int overwrite(struct whole_file *file, bool durable, struct error *err)
{
    struct stat content;
    /* With O_CREAT the kernel refuses a stranger's file in a shared folder, as it does to the shell. */
    int fd = fstat(file->fd, &content) == 0 ? open(file->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        return refuse_write(err);
    bool is_good = fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, content.st_size) == 0 ||
                   (errno != ENOSPC && errno != EDQUOT && errno != EFBIG);
    sigset_t saved;
    lock_named_files(&saved);
    for (off_t at = 0; is_good && at < content.st_size;)
        is_good = sendfile(fd, file->fd, &at, (size_t)(content.st_size - at)) > 0;
    is_good = is_good && ftruncate(fd, content.st_size) == 0;
    unlock_named_files(&saved);
    int code = is_good && (!durable || fsync(fd) == 0) ? 0 : refuse_write(err);
    file->note = NULL;
    return close(fd) != 0 && !code ? refuse_write(err) : code;
}

int whole_file_commit(struct whole_file *file, bool durable, struct error *err)
{
    if (file->overwrites)
        return overwrite(file, durable, err);
    if (durable && fsync(file->fd) != 0)
        return refuse_write(err);
    if (!*file->temporary && link_descriptor(file->fd, file->path) == 0)
        return 0;
    /* A network file system may report a failed write only on a close. */
    if ((!*file->temporary && !name_temporarily(file, 0)) || close(dup(file->fd)) != 0)
        return refuse_write(err);
    /* A file that is mounted on its name, as in a container, cannot be replaced. */
    if (rename(file->temporary, file->path) != 0)
        return errno == EBUSY ? overwrite(file, durable, err) : refuse_write(err);
    forget_temporary(file);
    return 0;
}

void whole_file_close(struct whole_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
    if (*file->temporary) {
        unlink(file->temporary);
        forget_temporary(file);
    }
}
