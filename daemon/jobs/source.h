/* A job's inputs. Each function adds one to the job. */
#pragma once

#include "daemon/jobs/job.h"

/* If `name` is not NULL, the map may also have that key, as the params of `upload` do. */
int source_decode(struct job *job, struct request *request, const msgpack_object *source,
                  const msgpack_object **name, struct error *err);

int source_add_buffer(struct job *job, const msgpack_object *key, struct error *err);
