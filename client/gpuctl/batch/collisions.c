#include "client/gpuctl/batch/collisions.h"

#include "client/gpuctl/base/paths.h"
#include "client/gpuctl/batch/destination.h"

#include <stdlib.h>

/* A name in a folder, which compares equal however the folder was spelt. */
struct claim {
    char *key;
    struct item *writer; /* NULL for an input's own name */
};

struct claims {
    struct claim *all;
    size_t count;
};

/* Takes the first `length` bytes of the path's last part. */
static void add_claim(struct claims *claims, const char *path, int length, struct item *writer)
{
    char key[PATH_MAX + 48];
    struct stat folder = {0}; /* only -o's can be missing, and only one is named */
    snprintf(key, sizeof key, "%.*s.", path_folder_length(path), path);
    if (stat(key, &folder) != 0 && !writer)
        return;
    snprintf(key, sizeof key, "%jx/%jx/%.*s", (uintmax_t)folder.st_dev, (uintmax_t)folder.st_ino, length,
             path_name(path));
    claims->all[claims->count++] = (struct claim){or_exit(strdup(key)), writer};
}

static int compare_claims(const void *left, const void *right)
{
    const struct claim *a = left, *b = right;
    int by_key = strcmp(a->key, b->key);
    uintptr_t a_place = (uintptr_t)a->writer, b_place = (uintptr_t)b->writer;
    return by_key ? by_key : (a_place > b_place) - (a_place < b_place);
}

static bool share_key(const struct claims *claims, size_t a, size_t b)
{
    return a < claims->count && b < claims->count && strcmp(claims->all[a].key, claims->all[b].key) == 0;
}

static void claims_release(struct claims *claims)
{
    for (size_t i = 0; i < claims->count; i++)
        free(claims->all[i].key);
    free(claims->all);
}

static int refuse_pair(const struct item *first, const struct item *second, const char *path)
{
    return fail(EXIT_USAGE, "%s and %s would both be written to %s; rename one, or run them apart",
                first->input, second->input, path);
}

/* In DIR/ every result is a file, so like names are a collision whatever the files hold. */
static int screen_folder_pair(const struct submission *submission, const struct item *first,
                              const struct item *second)
{
    const char *to = flag_value(submission->call, "to"), *extension = path_extension(first->input);
    if (!to && strcmp(extension, path_extension(second->input)) != 0)
        return 0;
    char path[PATH_MAX];
    destination_stem(path, submission, first);
    append(path, sizeof path, "%s%s", to || *extension ? "." : "", to ? to + (*to == '.') : extension);
    return refuse_pair(first, second, path);
}

int collisions_screen(const struct submission *submission, const struct items *items, struct item **suspects,
                      size_t *count)
{
    *count = 0;
    if (items->count > 1 &&
        (submission->output_kind == OUTPUT_FILE || submission->output_kind == OUTPUT_BUFFER))
        return fail(EXIT_USAGE, "%zu inputs would all be written to %s; use -o DIR/", items->count,
                    submission->output);
    if (items->count == 1)
        return 0;

    struct claims claims = {or_exit(calloc(2 * items->count + MAX_INPUTS, sizeof *claims.all)), 0};
    for (struct item *item = items->all; item < items->all + items->count; item++) {
        char stem[PATH_MAX];
        if (destination_stem(stem, submission, item))
            add_claim(&claims, stem, PATH_MAX, item);
        if (!item->is_stream && !names_buffer(item->input))
            add_claim(&claims, item->input, path_stem_length(item->input), NULL);
    }
    for (int i = 0; i < submission->with_count; i++)
        add_claim(&claims, submission->with[i], path_stem_length(submission->with[i]), NULL);
    qsort(claims.all, claims.count, sizeof *claims.all, compare_claims);

    int status = 0;
    for (size_t i = 0; i < claims.count && !status; i++) {
        struct item *writer = claims.all[i].writer;
        if (!writer || !(share_key(&claims, i, i - 1) || share_key(&claims, i, i + 1)))
            continue;
        struct item *next = share_key(&claims, i, i + 1) ? claims.all[i + 1].writer : NULL;
        if (next && submission->output_kind == OUTPUT_FOLDER)
            status = screen_folder_pair(submission, writer, next);
        if (writer->is_stream && !status)
            status =
                fail(EXIT_USAGE, "the result of %s could replace another file; run it apart", writer->input);
        suspects[(*count)++] = writer;
    }
    claims_release(&claims);
    return status;
}

int collisions_confirm(const struct items *items, struct item **suspects, size_t count)
{
    struct claims claims = {or_exit(calloc(count, sizeof *claims.all)), 0};
    int status = 0;
    for (size_t i = 0; i < count && !status; i++) {
        const char *output = suspects[i]->output;
        if (output && items_include_file(items, output))
            status = fail(EXIT_USAGE, "%s: " REPLACES_INPUT, output);
        else if (output)
            add_claim(&claims, output, PATH_MAX, suspects[i]);
    }
    qsort(claims.all, claims.count, sizeof *claims.all, compare_claims);
    for (size_t i = 0; i + 1 < claims.count && !status; i++)
        if (share_key(&claims, i, i + 1))
            status =
                refuse_pair(claims.all[i].writer, claims.all[i + 1].writer, claims.all[i].writer->output);
    claims_release(&claims);
    return status;
}
