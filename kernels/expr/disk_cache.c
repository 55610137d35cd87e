/* A file is named by its key's hash, and holds a header, the key and the image. */
#include "kernels/expr/disk_cache.h"

#include "kernels/expr/hash.h"
#include "protocol/clock.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define SUFFIX ".kernel"
enum { NAME_SIZE = 64 };

struct header {
    uint64_t key_size, image_size, image_hash;
};

static bool folder_path(char path[PATH_MAX])
{
    const char *service = getenv("CACHE_DIRECTORY"), *xdg = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    int size = PATH_MAX;
    if (service && service[0] == '/') /* systemd separates several with colons */
        size = snprintf(path, PATH_MAX, "%.*s/kernels", (int)strcspn(service, ":"), service);
    else if (xdg && xdg[0] == '/')
        size = snprintf(path, PATH_MAX, "%s/gpujobd/kernels", xdg);
    else if (home && home[0] == '/')
        size = snprintf(path, PATH_MAX, "%s/.cache/gpujobd/kernels", home);
    return size < PATH_MAX;
}

/* -1 unless the folder is this user's alone: whoever can write there can run code on the GPU, and whoever can
 * read there sees what others compute. */
static int folder_open(void)
{
    char path[PATH_MAX];
    if (!folder_path(path))
        return -1;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    mkdir(path, 0700);
    struct stat status;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0 && (fstat(folder, &status) != 0 || status.st_uid != geteuid() || status.st_mode & 077)) {
        close(folder);
        return -1;
    }
    return folder;
}

static void file_name(char name[NAME_SIZE], const char *key)
{
    snprintf(name, NAME_SIZE, "%016" PRIx64 SUFFIX, hash_bytes(0, key, strlen(key)));
}

static bool read_entry(int file, const char *key, struct image *image)
{
    struct header header;
    size_t key_size = strlen(key);
    if (read(file, &header, sizeof header) != sizeof header || header.key_size != key_size ||
        header.image_size > DISK_CACHE_BYTES)
        return false;
    size_t size = key_size + header.image_size;
    char *data = malloc(size + 1);
    if (!data || read(file, data, size + 1) != (ssize_t)size || memcmp(data, key, key_size) != 0 ||
        hash_bytes(0, data + key_size, header.image_size) != header.image_hash) {
        free(data);
        return false;
    }
    *image = (struct image){memmove(data, data + key_size, header.image_size), header.image_size};
    return true;
}

bool disk_cache_get(const char *key, struct image *image)
{
    char name[NAME_SIZE];
    file_name(name, key);
    int folder = folder_open();
    if (folder < 0)
        return false;
    int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    close(folder);
    if (file < 0)
        return false;
    bool found = read_entry(file, key, image);
    if (found)
        futimens(file, NULL);
    close(file);
    return found;
}

struct listed {
    const char *name;
    uint64_t used_ns, size;
};

static int newest_first(const void *a, const void *b)
{
    const struct listed *first = a, *second = b;
    return (first->used_ns < second->used_ns) - (first->used_ns > second->used_ns);
}

/* Counts what a writer left unfinished, too. */
static int is_ours(const struct dirent *entry)
{
    return strstr(entry->d_name, SUFFIX) != NULL;
}

static void trim(int folder)
{
    struct dirent **entries;
    int count = scandirat(folder, ".", &entries, is_ours, NULL);
    if (count < 0)
        return;
    struct listed *files = calloc((size_t)count + 1, sizeof *files);
    size_t listed = 0, total = 0;
    for (int i = 0; files && i < count; i++) {
        struct stat status;
        if (fstatat(folder, entries[i]->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            files[listed++] =
                (struct listed){entries[i]->d_name, status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec,
                                status.st_size};
    }
    if (files)
        qsort(files, listed, sizeof *files, newest_first);
    for (size_t i = 0; i < listed; i++)
        if ((total += files[i].size) > DISK_CACHE_BYTES || i >= DISK_CACHE_FILES)
            unlinkat(folder, files[i].name, 0);
    free(files);
    while (count > 0)
        free(entries[--count]);
    free(entries);
}

void disk_cache_put(const char *key, struct image image)
{
    int folder = folder_open();
    if (folder < 0)
        return;
    char name[NAME_SIZE], unfinished[2 * NAME_SIZE];
    file_name(name, key);
    snprintf(unfinished, sizeof unfinished, "%s.%d.%" PRIx64, name, (int)gettid(), clock_ns());

    struct header header = {strlen(key), image.size, hash_bytes(0, image.data, image.size)};
    struct iovec parts[] = {
        {&header, sizeof header}, {(void *)key, header.key_size}, {image.data, image.size}};
    int file = openat(folder, unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0) {
        bool whole = writev(file, parts, 3) == (ssize_t)(sizeof header + header.key_size + image.size);
        if (close(file) != 0 || !whole || renameat(folder, unfinished, folder, name) != 0)
            unlinkat(folder, unfinished, 0);
        trim(folder);
    }
    close(folder);
}
