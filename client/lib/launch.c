#include "client/lib/launch.h"

#include "client/lib/types.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 127, LOG_TAIL_BYTES = 360 };

static bool daemon_is_in(char program[PATH_MAX], const char *folder, size_t length)
{
    char path[PATH_MAX];
    struct stat info;
    return length > 0 && snprintf(path, sizeof path, "%.*s/gpujobd", (int)length, folder) < PATH_MAX &&
           stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0 &&
           realpath(path, program);
}

static bool find_daemon(char program[PATH_MAX])
{
    char self[PATH_MAX];
    if (realpath("/proc/self/exe", self) && daemon_is_in(program, self, (size_t)(strrchr(self, '/') - self)))
        return true;
    for (const char *folder = secure_getenv("PATH"); folder && *folder;) {
        size_t length = strcspn(folder, ":");
        if (daemon_is_in(program, folder, length))
            return true;
        folder += length + (folder[length] == ':');
    }
    return false;
}

/* Without NOTIFY_SOCKET, or the daemon would report to systemd as if it were the calling service. */
static char **daemon_environment(void)
{
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **variables = calloc(count + 1, sizeof *variables);
    for (size_t i = 0; variables && i < count; i++)
        if (strncmp(environ[i], "NOTIFY_SOCKET=", strlen("NOTIFY_SOCKET=")) != 0)
            variables[kept++] = environ[i];
    return variables;
}

static void close_every_descriptor(long limit)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, 0U, ~0U, 0U) == 0)
        return;
#endif
    for (int fd = 0; fd < limit; fd++)
        close(fd);
}

/* The caller may have had threads, so only async-signal-safe calls from here on. Every signal is blocked. */
static _Noreturn void watch_daemon(char *const *arguments, char *const *environment, const char *log,
                                   long descriptor_limit)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close_every_descriptor(descriptor_limit);
    if (open("/dev/null", O_RDONLY) != STDIN_FILENO ||
        open(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW, 0600) != STDOUT_FILENO ||
        dup(STDOUT_FILENO) != STDERR_FILENO)
        _exit(EXIT_CANNOT_RUN);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);

    pid_t daemon = fork();
    if (daemon == 0) {
        sigset_t none;
        sigemptyset(&none);
        setsid();
        sigprocmask(SIG_SETMASK, &none, NULL);
        /* Leave the caller's folder free to be unmounted, unless the socket's path depends on it. */
        if (log[0] != '/' || chdir("/") == 0)
            execve(arguments[0], arguments, environment);
        _exit(EXIT_CANNOT_RUN);
    }
    if (daemon > 0)
        waitpid(daemon, NULL, 0);
    _exit(0);
}

int gj_launch(const char *socket_path, const char *log, pid_t *watcher, struct error *err)
{
    char program[PATH_MAX], socket_flag[PATH_MAX];
    if (!find_daemon(program))
        return error_set(err, ERR_NO_DAEMON,
                         "no daemon answers at %s, and there is no gpujobd beside this program or on PATH",
                         socket_path);
    snprintf(socket_flag, sizeof socket_flag, "--socket=%s", socket_path);
    char *arguments[] = {program, socket_flag, "--idle-exit=600", NULL};
    char **environment = daemon_environment();
    if (!environment)
        return gj_out_of_memory(err);
    long descriptor_limit = sysconf(_SC_OPEN_MAX);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = fork();
    if (child == 0)
        watch_daemon(arguments, environment, log, descriptor_limit);
    int reason = errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(environment);
    if (child < 0)
        return error_set(err, ERR_NO_DAEMON, "cannot start %s: %s", program, strerror(reason));
    *watcher = child;
    return 0;
}

bool gj_launch_ended(pid_t watcher)
{
    /* An error means that the caller's own handling of SIGCHLD has reaped it. */
    return waitpid(watcher, NULL, WNOHANG) != 0;
}

void gj_launch_release(pid_t watcher)
{
    if (gj_launch_ended(watcher))
        return;
    kill(watcher, SIGKILL);
    while (waitpid(watcher, NULL, 0) < 0 && errno == EINTR)
        continue;
}

int gj_launch_explain(const char *log, struct error *err)
{
    char tail[LOG_TAIL_BYTES + 1];
    ssize_t length = 0;
    int fd = open(log, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        off_t size = lseek(fd, 0, SEEK_END);
        length = pread(fd, tail, LOG_TAIL_BYTES, size > LOG_TAIL_BYTES ? size - LOG_TAIL_BYTES : 0);
        close(fd);
    }
    while (length > 0 && tail[length - 1] == '\n')
        length--;
    if (length <= 0)
        return error_set(err, ERR_NO_DAEMON, "gpujobd ended as it started, and left no reason in %s", log);
    tail[length] = '\0';
    const char *line = strrchr(tail, '\n');
    return error_set(err, ERR_NO_DAEMON, "gpujobd did not start: %s", line ? line + 1 : tail);
}
