/* The table of methods. */
#pragma once

#include "daemon/rpc/connection.h"

struct method {
    const char *name;
    /* Either replies, now or later, or fails and leaves the reply to its caller. */
    int (*call)(struct connection *connection, struct request *request, struct error *err);
    /* Optional. While it is false the request waits, and so do those behind it. */
    bool (*gate)(const struct connection *connection);
};

/* NULL if there is no such method. */
const struct method *method_find(const msgpack_object *name);

/* Sees that the request in `message` is answered. `method` is what method_find gave. */
void method_call(struct connection *connection, const struct method *method, const msgpack_object *message,
                 struct request *request);
