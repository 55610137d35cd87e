/* gpuctl's side of libgpujob. */
#pragma once

#include "client/gpuctl/usage/command.h"
#include "client/gpujob.h"
#include "protocol/array.h"

/* Each returns 0, or an exit status after saying why. */

/* `flags` are gpujob_connect's. The caller closes `*gpu`. */
int connect_daemon(const struct invocation *call, unsigned flags, struct gpujob **gpu);

/* Connects, calls one method and disconnects. The caller frees `*reply`; `reply` may be NULL. */
int call_daemon(const struct invocation *call, unsigned flags, const char *method,
                const struct gpujob_params *params, struct gpujob_reply **reply);

/* As report_error. */
int report_daemon_error(const char *subject, const struct gpujob_error *cause);

/* Fills `err` from the library's error, and returns its code. */
int error_from_daemon(struct error *err, const struct gpujob_error *cause);

struct gpujob_type type_to_daemon(const struct array_type *type);
struct array_type type_from_daemon(const struct gpujob_type *type);

/* Reads a map's dtype and shape. False if the dtype is missing or unknown. */
bool value_type(const struct gpujob_value *map, struct array_type *type);

/* The string under `key`, or "" if there is none. */
const char *value_text(const struct gpujob_value *map, const char *key);
