/* A job that has failed has no claim on its output's name. Requests that were already on their way behind it
 * meant its result, and must not read the name's old buffer instead. */
#pragma once

#include "daemon/rpc/connection.h"

/* These two ignore an empty name. While a courier is reading, it is not known how much is on its way, so the
 * connection holds its replies until failed_names_settle. */
void failed_names_add(struct connection *connection, const struct registry_entry *name);
void failed_names_remove(struct connection *connection, const struct registry_entry *name);
void failed_names_settle(struct connection *connection);

/* Fails with not_found if the job reads such a name. */
int failed_names_check(const struct connection *connection, const struct job_request *job, struct error *err);

/* Forgets those whose failure the client may have seen when it sent this byte of its input. */
void failed_names_expire(struct connection *connection, uint64_t position);
