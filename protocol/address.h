/* Where daemons listen. */
#pragma once

#include "protocol/error.h"

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SYSTEM_SOCKET_PATH "/run/gpujobd/gpujobd.sock"

/* Fails if the path is empty or too long, which the kernel would cut silently. */
int address_from_path(struct sockaddr_un *address, const char *path, struct error *err);

/* $XDG_RUNTIME_DIR/gpujobd/gpujobd.sock, or gpujobd-UID/gpujobd.sock under $TMPDIR or /tmp. */
int address_of_user(struct sockaddr_un *address, struct error *err);

/* Where the user's daemon for the GPUs that this process sees is: gpus-HASH.sock in the same folder if
 * CUDA_VISIBLE_DEVICES or Slurm chooses them, and otherwise address_of_user. */
int address_of_visible_gpus(struct sockaddr_un *address, struct error *err);

/* Checks that the socket's folder is a real folder of this user's that no one else can write to (else
 * denied). A missing one is made if `create`, and is not_found otherwise. */
int address_check_private(const struct sockaddr_un *address, bool create, struct error *err);
