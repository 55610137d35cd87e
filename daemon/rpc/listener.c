#include "daemon/rpc/listener.h"

#include "daemon/rpc/reply.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { ACCEPTS_PER_TURN = 8, MAX_REFUSALS = 1024 /* being closed at once */ };

/* A daemon that has removed its socket keeps the lock while it finishes its jobs and its log. */
#define LOCK_PATIENCE_NS (30 * NS_PER_S)

int listener_bind(struct listener *listener, const struct settings *settings, struct error *err)
{
    struct socket_file file = {.mode = settings->socket_mode, .lock_fd = -1};
    int fd = -1;
    if ((settings->socket[0] ? address_from_path(&file.address, settings->socket, err)
                             : address_of_user(&file.address, err)) ||
        socket_file_create(&file, LOCK_PATIENCE_NS, &fd, err))
        return err->code;
    return listener_adopt(listener, fd, &file, err);
}

int listener_adopt(struct listener *listener, int fd, const struct socket_file *file, struct error *err)
{
    *listener = (struct listener){.fd = fd, .file = *file, .spare_fd = -1};
    struct sockaddr_un *address = &listener->file.address;
    int listening = 0;
    if (getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address - 1}) != 0 ||
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening}) != 0 ||
        address->sun_family != AF_UNIX || !listening)
        return error_set(err, ERR_IO, "the descriptor passed in, %d, is not a listening Unix socket", fd);
    listener->own_user_only = socket_file_is_private(&listener->file);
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

static void drop_spare(struct listener *listener)
{
    if (listener->spare_fd >= 0)
        close(listener->spare_fd);
    listener->spare_fd = -1;
}

/* A client left in the backlog would keep the loop spinning. */
static void refuse_for_want_of_descriptors(struct listener *listener)
{
    drop_spare(listener);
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

/* While this daemon holds the lock, no client would start another. */
static void restore_socket(struct listener *listener)
{
    struct error err;
    int fd = -1;
    if (socket_file_create(&listener->file, 0, &fd, &err))
        return;
    listener_accept(listener);
    drop_spare(listener);
    uv_poll_stop(&listener->poll);
    dup3(fd, listener->fd, O_CLOEXEC);
    close(fd);
    listener->paused = true;
    log_line("%s had been deleted; listening there again", listener->file.address.sun_path);
}

void listener_tick(struct listener *listener)
{
    if (!listener->replaced) {
        enum socket_state state = socket_file_check(&listener->file);
        if (state == SOCKET_MISSING)
            restore_socket(listener);
        listener->replaced = state == SOCKET_TAKEN;
    }
    if (listener->paused)
        uv_poll_start(&listener->poll, UV_READABLE, on_client);
    listener->paused = false;
}

void listener_stop(struct listener *listener)
{
    uv_close((uv_handle_t *)&listener->poll, NULL);
    listener->paused = false;
    drop_spare(listener);
}

void listener_close(struct listener *listener)
{
    if (listener->fd < 0)
        return;
    socket_file_remove(&listener->file);
    close(listener->fd);
    listener->fd = -1;
}
