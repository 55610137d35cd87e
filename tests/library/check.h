/* What the library's test programs share. */
#pragma once

#include "client/gpujob.h"

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { PATIENCE_MS = 60000 };

static struct gpujob_error err;

#define succeeds(call)                                                                                       \
    do {                                                                                                     \
        if (call)                                                                                            \
            fail_msg("%s: %s: %s", #call, err.name, err.message);                                            \
    } while (0)

#define fails_with(call, expected, words)                                                                    \
    do {                                                                                                     \
        assert_int_equal(call, expected);                                                                    \
        assert_int_equal(err.code, expected);                                                                \
        if (!strstr(err.message, words))                                                                     \
            fail_msg("\"%s\" does not say \"%s\"", err.message, words);                                      \
    } while (0)

static inline struct gpujob_type vector_of(enum gpujob_dtype dtype, size_t count)
{
    return (struct gpujob_type){dtype, 1, {count}};
}

/* A job with no steps yet, on `size` bytes. */
static inline struct gpujob_job *job_on_bytes(const void *data, size_t size)
{
    struct gpujob_job *job = gpujob_job_new();
    struct gpujob_type type = vector_of(GPUJOB_U8, size);
    gpujob_job_input(job, &type, data);
    return job;
}

static inline bool becomes_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}
