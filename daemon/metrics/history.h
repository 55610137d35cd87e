/* The `jobs` and `stats` methods: questions put to the job log. */
#pragma once

#include "daemon/metrics/joblog.h"

#include <msgpack.h>

enum history_kind { HISTORY_JOBS, HISTORY_STATS };

struct history_query;

/* Checks a request's params (NULL for none) and copies what it needs. A caller that is not privileged sees
 * only its own rows. The result is from malloc; NULL, with `err` filled, on failure. Never blocks. */
struct history_query *history_parse(enum history_kind kind, const msgpack_object *params, uid_t caller,
                                    bool privileged, struct error *err);

/* Packs the method's result, which covers every job appended before the call. It blocks, so it is for any
 * thread but the loop's; several may call it at once. */
int history_run(struct joblog *log, const struct history_query *query, msgpack_packer *packer,
                struct error *err);
