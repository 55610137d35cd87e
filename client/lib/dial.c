#include "client/lib/dial.h"

#include "client/lib/launch.h"
#include "client/lib/types.h"
#include "protocol/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/time.h>
#include <unistd.h>

/* A driver that is not loaded yet can take many seconds. */
enum { START_TIMEOUT_S = 60, FIRST_PAUSE_US = 500, LONGEST_PAUSE_US = 16000 };
enum { SIBLING_PATH_SIZE = sizeof(struct sockaddr_un) + 8 };

int gj_target_find(struct target *target, const char *path, bool may_start, struct error *err)
{
    const char *configured = secure_getenv("GPUJOB_SOCKET");
    if (!path && configured && *configured)
        path = configured;
    if (!path && access(SYSTEM_SOCKET_PATH, F_OK) == 0)
        path = SYSTEM_SOCKET_PATH;
    target->per_user = !path;
    target->may_start = !path && may_start;
    return path ? address_from_path(&target->address, path, err)
                : address_of_visible_gpus(&target->address, err);
}

/* Waits while the listener's backlog is full. Returns 0 or an errno. */
static int connect_until(int fd, const struct sockaddr_un *address, uint64_t deadline)
{
    for (;;) {
        if (deadline != NO_DEADLINE) {
            uint64_t now = clock_ns(), left_us = (deadline > now ? deadline - now : 0) / NS_PER_US + 1;
            struct timeval left = {(time_t)(left_us / 1000000), (suseconds_t)(left_us % 1000000)};
            setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &left, sizeof left);
        }
        if (connect(fd, (const struct sockaddr *)address, sizeof *address) == 0)
            return 0;
        if (errno != EINTR)
            return errno;
    }
}

static int check_peer(int fd, const char *path, struct error *err)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return error_set(err, ERR_IO, "cannot tell who listens at %s: %s", path, strerror(errno));
    if (peer.uid != geteuid())
        return error_set(err, ERR_DENIED, "uid %u listens at %s, which is for a daemon of uid %u", peer.uid,
                         path, geteuid());
    return 0;
}

static int connect_once(const struct target *target, uint64_t deadline, int *fd, struct error *err)
{
    const char *path = target->address.sun_path;
    int code = target->per_user ? address_check_private(&target->address, target->may_start, err) : 0;
    if (code == ERR_NOT_FOUND)
        return error_set(err, ERR_NO_DAEMON, "no daemon answers at %s: %s", path, strerror(ENOENT));
    if (code)
        return code;

    int opened = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (opened < 0)
        return error_set(err, ERR_IO, "cannot make a socket: %s", strerror(errno));
    int reason = connect_until(opened, &target->address, deadline);
    if (reason == EACCES || reason == EPERM)
        code = error_set(err, ERR_DENIED, "uid %u may not connect to %s; see its mode and group", geteuid(),
                         path);
    else if (reason == EAGAIN)
        code = error_set(err, ERR_TIMEOUT, "the daemon at %s did not accept the connection in time", path);
    else if (reason == ECONNREFUSED && strcmp(path, SYSTEM_SOCKET_PATH) == 0)
        code = error_set(
            err, ERR_NO_DAEMON,
            "no daemon answers at %s: the system's service is down; see `systemctl status gpujobd`", path);
    else if (reason)
        code = error_set(err, ERR_NO_DAEMON, "no daemon answers at %s: %s", path, strerror(reason));
    else if (target->per_user)
        code = check_peer(opened, path, err);
    if (code)
        close(opened);
    else
        *fd = opened;
    return code;
}

static const char *sibling_path(char out[SIBLING_PATH_SIZE], const struct target *target, const char *suffix)
{
    snprintf(out, SIBLING_PATH_SIZE, "%s.%s", target->address.sun_path, suffix);
    return out;
}

/* True while a daemon lives, even one that is still starting or already stopping. */
static bool daemon_holds_lock(const struct target *target)
{
    char path[SIBLING_PATH_SIZE];
    int fd = open(sibling_path(path, target, "lock"), O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return false;
    bool held = flock(fd, LOCK_SH | LOCK_NB) != 0;
    flock(fd, LOCK_UN); /* a fork on another thread may have copied the descriptor */
    close(fd);
    return held;
}

/* Tries to connect until a daemon answers. Of the clients that race here, the one that locks `turn` launches
 * it, and the others only wait. */
static int start_and_connect(const struct target *target, int turn, uint64_t deadline, int *fd,
                             struct error *err)
{
    char log[SIBLING_PATH_SIZE];
    sibling_path(log, target, "log");
    uint64_t give_up = clock_ns() + START_TIMEOUT_S * NS_PER_S;
    pid_t watcher = 0;
    int code;
    for (useconds_t pause = FIRST_PAUSE_US;; pause += pause < LONGEST_PAUSE_US ? pause / 4 : 0) {
        bool my_turn = flock(turn, LOCK_EX | LOCK_NB) == 0;
        code = connect_once(target, deadline, fd, err);
        if (code != ERR_NO_DAEMON)
            break;
        if (watcher && gj_launch_ended(watcher)) {
            watcher = 0;
            if (!daemon_holds_lock(target))
                return gj_launch_explain(log, err);
        }
        if (my_turn && !watcher && !daemon_holds_lock(target) &&
            gj_launch(target->address.sun_path, log, &watcher, err))
            return (int)err->code;
        uint64_t now = clock_ns();
        if (now > deadline || now > give_up) {
            code = error_set(err, now > deadline ? ERR_TIMEOUT : ERR_NO_DAEMON,
                             "gpujobd is starting but has not answered in time; see %s", log);
            break;
        }
        usleep(pause);
    }
    if (watcher)
        gj_launch_release(watcher);
    return code;
}

int gj_dial(const struct target *target, uint64_t deadline, int *fd, struct error *err)
{
    int code = connect_once(target, deadline, fd, err);
    if (code != ERR_NO_DAEMON || !target->may_start)
        return code;
    char path[SIBLING_PATH_SIZE];
    int turn = open(sibling_path(path, target, "start"), O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (turn < 0)
        return error_set(err, ERR_NO_DAEMON, "cannot start a daemon: %s: %s", path, strerror(errno));
    code = start_and_connect(target, turn, deadline, fd, err);
    flock(turn, LOCK_UN);
    close(turn);
    return code;
}
