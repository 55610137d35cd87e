/* A job that is refused at once never claims its output's name. Requests that were already on their way
 * behind it meant its result, and must not read the name's old buffer instead. */
#pragma once

#include "daemon/rpc/connection.h"

/* Notes the name, if any, that the job being served was to make: as refused, or else as no longer so. */
void refused_names_note(struct connection *connection, const struct registry_entry *name, bool is_refused);

/* Fails with not_found if the job reads such a name. */
int refused_names_check(const struct connection *connection, const struct job_request *job,
                        struct error *err);

/* Forgets those whose refusal the client may have seen when it sent this byte of its input. */
void refused_names_expire(struct connection *connection, uint64_t position);
