#include "daemon/base/inherited.h"

#include "protocol/pack.h"
#include "protocol/text.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { STACK_BYTES = 8 << 20 };

static const struct limit {
    const char *name;
    rlim_t ample; /* from here up it is not worth a word */
    int resource;
    int cause; /* the errno that reaching it gives */
} limits[] = {
    {"RLIMIT_FSIZE", RLIM_INFINITY, RLIMIT_FSIZE, EFBIG}, {"RLIMIT_AS", RLIM_INFINITY, RLIMIT_AS, ENOMEM},
    {"RLIMIT_DATA", RLIM_INFINITY, RLIMIT_DATA, ENOMEM},  {"RLIMIT_CPU", RLIM_INFINITY, RLIMIT_CPU, 0},
    {"RLIMIT_NOFILE", 4096, RLIMIT_NOFILE, EMFILE},       {"RLIMIT_NPROC", 1024, RLIMIT_NPROC, EAGAIN},
    {"RLIMIT_STACK", STACK_BYTES, RLIMIT_STACK, 0},
};

enum { LIMIT_COUNT = sizeof limits / sizeof *limits };

void inherited_raise_limits(void)
{
    for (const struct limit *limit = limits; limit < limits + LIMIT_COUNT; limit++) {
        struct rlimit now;
        if (getrlimit(limit->resource, &now) != 0)
            continue;
        /* An unlimited stack would change the address space's layout after a restart. */
        rlim_t wanted =
            limit->resource == RLIMIT_STACK && now.rlim_max > STACK_BYTES ? STACK_BYTES : now.rlim_max;
        if (wanted > now.rlim_cur)
            setrlimit(limit->resource, &(struct rlimit){wanted, now.rlim_max});
    }
    /* The C library has already taken the size of threads' stacks from the old limit. */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

static bool is_in_the_way(const struct limit *limit, uint64_t *value)
{
    struct rlimit now = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(limit->resource, &now);
    *value = now.rlim_cur;
    return now.rlim_cur < limit->ample;
}

void inherited_pack(msgpack_packer *packer)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    uint64_t values[LIMIT_COUNT];
    bool shown[LIMIT_COUNT];
    size_t count = visible != NULL;
    for (int i = 0; i < LIMIT_COUNT; i++) {
        shown[i] = is_in_the_way(&limits[i], &values[i]);
        count += shown[i];
    }
    msgpack_pack_map(packer, count);
    if (visible) {
        char text[1024];
        text_copy_utf8(text, sizeof text, text_of(visible));
        pack_key_string(packer, "CUDA_VISIBLE_DEVICES", text);
    }
    for (int i = 0; i < LIMIT_COUNT; i++)
        if (shown[i])
            pack_key_uint(packer, limits[i].name, values[i]);
}

const char *inherited_blame(int cause)
{
    static _Thread_local char note[160];
    uint64_t value;
    for (const struct limit *limit = limits; cause && limit < limits + LIMIT_COUNT; limit++) {
        if (limit->cause == cause && is_in_the_way(limit, &value)) {
            snprintf(note, sizeof note,
                     " (the daemon inherited an %s of %" PRIu64
                     "; stop it, and start it without that ulimit)",
                     limit->name, value);
            return note;
        }
    }
    return "";
}
