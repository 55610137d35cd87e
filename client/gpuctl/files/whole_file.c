/* A file is written without a name where the file system allows, and under a hidden one elsewhere. */
#include "client/gpuctl/files/whole_file.h"

#include "client/gpuctl/base/paths.h"
#include "client/gpuctl/base/report.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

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

static void end_by_signal(int number)
{
    sigset_t saved;
    lock_named_files(&saved); /* for good: no other thread may make a file now */
    for (const struct whole_file *file = named_files; file; file = file->next)
        unlink(file->temporary);
    if (number == SIGBUS) {
        report_last_words("gpuctl: an input shrank or became unreadable while it was being read\n");
        _exit(EXIT_FAILED);
    }
    report_last_words("");
    signal(number, SIG_DFL);
    raise(number);
}

void whole_file_catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGBUS};
    struct sigaction action = {.sa_handler = end_by_signal}, before;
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

/* Gives the file a hidden name beside its path, creating it if it is not open yet. */
static int name_temporarily(struct whole_file *file, struct error *err)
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
            file->fd = open(file->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
            named = file->fd >= 0;
        }
    } while (!named && errno == EEXIST);
    int code = named ? 0 : refuse_write(err);
    if (named) {
        file->next = named_files;
        named_files = file;
    } else {
        *file->temporary = '\0';
    }
    unlock_named_files(&saved);
    return code;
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

int whole_file_open(struct whole_file *file, const char *path, struct error *err)
{
    char folder[PATH_MAX];
    file->fd = -1;
    *file->temporary = '\0';
    snprintf(file->path, sizeof file->path, "%s", path);
    snprintf(folder, sizeof folder, "%.*s.", path_folder_length(path), path);

    struct stat old;
    bool replaces = stat(path, &old) == 0;
    if (replaces && !S_ISREG(old.st_mode))
        return error_set(err, ERR_IO, "cannot write: it exists and is not a plain file");
    if (replaces ? access(path, W_OK) != 0 : errno != ENOENT)
        return refuse_write(err);
    if (access("/proc/self/fd", X_OK) == 0)
        file->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (file->fd < 0 && name_temporarily(file, err))
        return err->code;
    if (replaces) {
        (void)!fchown(file->fd, old.st_uid, old.st_gid); /* as far as this user may */
        fchmod(file->fd, old.st_mode & 0777);
    }
    return 0;
}

int whole_file_reserve(struct whole_file *file, uint64_t size, struct error *err)
{
    if (fallocate(file->fd, 0, 0, (off_t)size) == 0)
        return 0;
    if (errno == ENOSPC || errno == EDQUOT || ftruncate(file->fd, (off_t)size) != 0)
        return refuse_write(err);
    return 0;
}

int whole_file_commit(struct whole_file *file, bool durable, struct error *err)
{
    if (durable && fsync(file->fd) != 0)
        return refuse_write(err);
    if (!*file->temporary && link_descriptor(file->fd, file->path) == 0)
        return 0;
    if (!*file->temporary && name_temporarily(file, err))
        return err->code;

    /* A network file system may report a failed write only now. */
    int closed = close(file->fd);
    file->fd = -1;
    if (closed != 0 || rename(file->temporary, file->path) != 0)
        return refuse_write(err);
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
