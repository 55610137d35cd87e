/* Finding the daemon and connecting to it. */
#pragma once

#include "protocol/address.h"

#include <stdint.h>

/* Deadlines are on clock_ns. */
#define NO_DEADLINE UINT64_MAX

struct target {
    struct sockaddr_un address;
    bool per_user; /* its folder and its peer must be the user's own */
    bool may_start;
};

/* `path` may be NULL. */
int gj_target_find(struct target *target, const char *path, bool may_start, struct error *err);

/* Gives a blocking socket, having started a daemon if need be and allowed. */
int gj_dial(const struct target *target, uint64_t deadline, int *fd, struct error *err);
