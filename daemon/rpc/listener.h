/* The listening socket. */
#pragma once

#include "daemon/rpc/rpc.h"
#include "daemon/rpc/socket_file.h"

struct listener {
    int fd;
    struct socket_file file;
    bool own_user_only;
    bool replaced; /* the path has passed to another daemon, so no new client can come */

    struct rpc *rpc;
    uv_poll_t poll;
    int spare_fd; /* given up for a moment to refuse a client when no descriptor is left */
    bool paused;
    struct errand_queue refusals;
};

/* Clients can connect from now on, and wait until listener_start. */
int listener_bind(struct listener *listener, const struct settings *settings, struct error *err);
/* The same with a socket that is listening already. */
int listener_adopt(struct listener *listener, int fd, const struct socket_file *file, struct error *err);

int listener_start(struct listener *listener, struct rpc *rpc, struct error *err);
/* Takes in the clients that are waiting. */
void listener_accept(struct listener *listener);
/* Call once a second. It makes a deleted socket again. */
void listener_tick(struct listener *listener);
/* New clients wait again. */
void listener_stop(struct listener *listener);

/* New clients are refused, and the path is removed. */
void listener_close(struct listener *listener);
