/* A message from the daemon, parsed. */
#pragma once

#include "client/gpujob.h"
#include "protocol/unpack.h"

struct reply {
    struct gpujob_reply public;  /* first, so that gpujob_reply_free finds the rest */
    const msgpack_object *error; /* NULL on success */
    msgpack_zone zone;
    void *aligned_data;
    char message[];
};

/* Parses a copy of one whole message. Fails with io if it is no reply. */
int gj_reply_parse(struct reply **reply, const char *message, size_t size, struct error *err);

/* Copies a result that came in the reply, if it is not aligned there. */
int gj_reply_align(struct reply *reply, struct error *err);

/* Describes a failed request; `out` may be NULL. Returns the code. */
int gj_reply_export_error(struct gpujob_error *out, const struct reply *reply);

void gj_reply_free(struct reply *reply);
