#include "daemon/rpc/listener.h"

#include "daemon/rpc/reply.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ACCEPTS_PER_TURN = 8, BACKLOG = 4096, MAX_REFUSALS = 1024 /* being closed at once */ };

/* A daemon that has removed its socket keeps the lock while it finishes its jobs and its log. */
#define LOCK_PATIENCE_NS (30 * NS_PER_S)
enum { LOCK_RETRY_US = 5000 };

static bool is_user_address(const struct sockaddr_un *address)
{
    struct sockaddr_un own;
    struct error err;
    return address_of_user(&own, &err) == 0 && strcmp(own.sun_path, address->sun_path) == 0;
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

/* Without the lock, an old daemon's exit could remove its successor's socket. */
static int take_lock(struct listener *listener, struct error *err)
{
    const char *path = listener->address.sun_path;
    char lock_path[sizeof listener->address.sun_path + 8];
    snprintf(lock_path, sizeof lock_path, "%s.lock", path);
    listener->lock_fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (listener->lock_fd < 0)
        return error_set(err, ERR_IO, "cannot open %s: %s", lock_path, strerror(errno));

    for (uint64_t give_up = clock_ns() + LOCK_PATIENCE_NS; clock_ns() < give_up; usleep(LOCK_RETRY_US)) {
        bool locked = flock(listener->lock_fd, LOCK_EX | LOCK_NB) == 0;
        if (someone_listens(&listener->address))
            return error_set(err, ERR_IO, "a daemon is already listening on %s", path);
        if (locked)
            return 0;
    }
    return error_set(err, ERR_IO, "another daemon holds %s", lock_path);
}

int listener_bind(struct listener *listener, const struct settings *settings, struct error *err)
{
    *listener = (struct listener){.fd = -1, .lock_fd = -1, .spare_fd = -1};
    struct sockaddr_un *address = &listener->address;
    if (settings->socket[0] ? address_from_path(address, settings->socket, err)
                            : address_of_user(address, err))
        return err->code;
    listener->own_user_only = is_user_address(address);
    if ((listener->own_user_only && address_check_private(address, true, err)) || take_lock(listener, err))
        return err->code;

    struct stat stale;
    if (lstat(address->sun_path, &stale) == 0 && !S_ISSOCK(stale.st_mode))
        return error_set(err, ERR_IO, "%s exists, and is not a socket; choose another path",
                         address->sun_path);
    unlink(address->sun_path);

    /* No one can connect before listen, so the mode is in place in time. */
    listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->fd < 0 || bind(listener->fd, (struct sockaddr *)address, sizeof *address) != 0 ||
        chmod(address->sun_path, settings->socket_mode) != 0 || listen(listener->fd, BACKLOG) != 0)
        return error_set(err, ERR_IO, "cannot listen on %s: %s", address->sun_path, strerror(errno));
    return 0;
}

int listener_adopt(struct listener *listener, int fd, int lock_fd, struct error *err)
{
    *listener = (struct listener){.fd = fd, .lock_fd = lock_fd, .spare_fd = -1};
    int listening = 0;
    if (getsockname(fd, (struct sockaddr *)&listener->address, &(socklen_t){sizeof listener->address - 1}) !=
            0 ||
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening}) != 0 ||
        listener->address.sun_family != AF_UNIX || !listening)
        return error_set(err, ERR_IO, "the descriptor passed in, %d, is not a listening Unix socket", fd);
    listener->own_user_only = is_user_address(&listener->address);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    return 0;
}

struct refusal {
    struct errand errand;
    int fd;
};

static void refusal_run(struct errand *errand)
{
    close(container_of(errand, struct refusal, errand)->fd);
}

static void refusal_done(struct errand *errand)
{
    free(container_of(errand, struct refusal, errand));
}

/* Unread bytes may carry descriptors, and releasing those can take as long as their sender likes. */
static void refuse(struct listener *listener, int fd, const struct error *err)
{
    int unread = 0;
    reply_refusal(fd, err);
    shutdown(fd, SHUT_RDWR);
    ioctl(fd, FIONREAD, &unread);
    struct refusal *refusal = unread > 0 ? malloc(sizeof *refusal) : NULL;
    if (!refusal) {
        close(fd);
        return;
    }
    refusal->fd = fd;
    errand_start(&refusal->errand, &listener->refusals, refusal_run, refusal_done);
}

static void admit(struct listener *listener, int fd)
{
    struct ucred peer;
    struct error err;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        error_format(&err, ERR_DENIED, "cannot tell who is connecting: %s", strerror(errno));
    else if (listener->own_user_only && peer.uid != geteuid())
        error_format(&err, ERR_DENIED, "this daemon serves uid %u alone; use your own, or the system's",
                     geteuid());
    else if (connection_open(listener->rpc, fd, &peer, &err) == 0)
        return;
    refuse(listener, fd, &err);
}

/* A client left in the backlog would keep the loop spinning. */
static void refuse_for_want_of_descriptors(struct listener *listener)
{
    if (listener->spare_fd >= 0)
        close(listener->spare_fd);
    listener->spare_fd = -1;
    int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0) {
        refuse(listener, fd,
               &(struct error){
                   ERR_NO_MEMORY,
                   "the daemon has no descriptors left; close a connection, or raise its RLIMIT_NOFILE"});
    } else if (errno != EAGAIN) {
        listener->paused = true;
        uv_poll_stop(&listener->poll);
    }
}

void listener_accept(struct listener *listener)
{
    if (listener->spare_fd < 0)
        listener->spare_fd = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0);
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0 && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
            refuse_for_want_of_descriptors(listener);
        if (fd < 0)
            return;
        admit(listener, fd);
    }
}

static void on_client(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    listener_accept(poll->data);
}

int listener_start(struct listener *listener, struct rpc *rpc, struct error *err)
{
    listener->rpc = rpc;
    errand_queue_init(&listener->refusals, &rpc->engine->mailbox, MAX_REFUSALS);
    int status = uv_poll_init(rpc->engine->loop, &listener->poll, listener->fd);
    listener->poll.data = listener;
    if (status == 0)
        status = uv_poll_start(&listener->poll, UV_READABLE, on_client);
    return status ? error_set(err, ERR_IO, "cannot watch the socket: %s", uv_strerror(status)) : 0;
}

void listener_tick(struct listener *listener)
{
    if (listener->paused)
        uv_poll_start(&listener->poll, UV_READABLE, on_client);
    listener->paused = false;
}

void listener_stop(struct listener *listener)
{
    uv_close((uv_handle_t *)&listener->poll, NULL);
    listener->paused = false;
    if (listener->spare_fd >= 0)
        close(listener->spare_fd);
    listener->spare_fd = -1;
}

void listener_close(struct listener *listener)
{
    if (listener->fd < 0)
        return;
    if (listener->lock_fd >= 0)
        unlink(listener->address.sun_path);
    close(listener->fd);
    listener->fd = -1;
}
