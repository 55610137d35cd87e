#include "protocol/address.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int address_from_path(struct sockaddr_un *address, const char *path, struct error *err)
{
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof address->sun_path)
        return error_set(err, ERR_BAD_REQUEST, "the socket path \"%.200s\" has %zu bytes; it needs 1 to %zu",
                         path, length, sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, length);
    return 0;
}

static int address_in_user_folder(struct sockaddr_un *address, const char *name, struct error *err)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    const char *temporary = getenv("TMPDIR");
    char path[PATH_MAX];
    if (runtime && *runtime)
        snprintf(path, sizeof path, "%s/gpujobd/%s", runtime, name);
    else
        snprintf(path, sizeof path, "%s/gpujobd-%u/%s", temporary && *temporary ? temporary : "/tmp",
                 geteuid(), name);
    return address_from_path(address, path, err);
}

int address_of_user(struct sockaddr_un *address, struct error *err)
{
    return address_in_user_folder(address, "gpujobd.sock", err);
}

/* 64-bit FNV-1a, over the text and its terminator. */
static uint64_t hash_string(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}

/* The Python package computes the same name. */
int address_of_visible_gpus(struct sockaddr_un *address, struct error *err)
{
    /* Slurm ends a daemon with the step that started it, so steps must not share one. */
    static const char *const variables[] = {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "SLURM_JOB_ID",
                                            "SLURM_STEP_ID"};
    enum { MAX_GPU_NODES = 32 };
    bool in_slurm = getenv("SLURM_JOB_ID") != NULL;
    if (!in_slurm && !getenv("CUDA_VISIBLE_DEVICES"))
        return address_of_user(address, err);

    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = getenv(variables[i]);
        if (value)
            hash = hash_string(hash_string(hash, variables[i]), value);
    }
    /* Where a control group hides the other GPUs, every task calls its own GPU 0. */
    char name[32];
    for (int i = 0; in_slurm && i < MAX_GPU_NODES; i++) {
        snprintf(name, sizeof name, "/dev/nvidia%d", i);
        if (access(name, R_OK) == 0)
            hash = hash_string(hash, name);
    }
    snprintf(name, sizeof name, "gpus-%016" PRIx64 ".sock", hash);
    return address_in_user_folder(address, name, err);
}

int address_check_private(const struct sockaddr_un *address, bool create, struct error *err)
{
    char folder[sizeof address->sun_path];
    memcpy(folder, address->sun_path, sizeof folder);
    char *slash = strrchr(folder, '/');
    if (slash)
        *slash = '\0';

    struct stat info;
    if (create && mkdir(folder, 0700) != 0 && errno != EEXIST)
        return error_set(err, ERR_IO, "cannot make %s: %s", folder, strerror(errno));
    if (lstat(folder, &info) != 0) {
        enum error_code code = errno == ENOENT ? ERR_NOT_FOUND : ERR_IO;
        return error_set(err, code, "%s: %s", folder, strerror(errno));
    }
    if (!S_ISDIR(info.st_mode) || info.st_uid != geteuid() || (info.st_mode & 022))
        return error_set(err, ERR_DENIED, "%s must be a folder of uid %u that no one else can write to",
                         folder, geteuid());
    return 0;
}
