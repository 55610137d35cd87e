/* The socket's name in the file system, and the lock beside it, which says whose that name is. */
#pragma once

#include "protocol/address.h"

#include <stdint.h>
#include <sys/types.h>

struct socket_file {
    struct sockaddr_un address;
    unsigned mode;
    int lock_fd; /* held until the process ends; -1 if the path is systemd's to manage */
    dev_t device;
    ino_t inode;
};

/* Whether it is on a path that only this user's clients look at. */
bool socket_file_is_private(const struct socket_file *file);

/* Given `address`, `mode` and `lock_fd`, takes the lock and gives a listening socket. Waits up to
 * `patience_ns` for a daemon that is ending. */
int socket_file_create(struct socket_file *file, uint64_t patience_ns, int *fd, struct error *err);

enum socket_state { SOCKET_OURS, SOCKET_MISSING, SOCKET_TAKEN /* another daemon listens there */ };
enum socket_state socket_file_check(const struct socket_file *file);

/* Leaves alone a name that is systemd's, or has passed to another daemon. */
void socket_file_remove(const struct socket_file *file);
