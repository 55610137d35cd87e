/* The methods that show and stop jobs. Each is a method's `call`. */
#pragma once

#include "daemon/rpc/connection.h"

int call_active(struct connection *connection, struct request *request, struct error *err);
int call_cancel(struct connection *connection, struct request *request, struct error *err);

/* Whom a request's optional `uid` means. `*owner` is NULL for a uid that holds nothing. */
int read_user(struct connection *connection, const msgpack_object *uid, struct user **owner,
              struct error *err);
