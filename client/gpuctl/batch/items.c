#include "client/gpuctl/batch/items.h"

#include "client/gpuctl/base/paths.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { LISTED_SKIPS = 3 };

static int compare_files(const void *left, const void *right)
{
    const struct file_id *a = left, *b = right;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return a->inode < b->inode ? -1 : a->inode > b->inode;
}

static bool stat_input(const char *input, struct stat *info)
{
    return !names_buffer(input) && (names_stdin(input) ? fstat(STDIN_FILENO, info) : stat(input, info)) == 0;
}

/* `info` is NULL for an input that is no file, or is missing. */
static void add_item(struct items *items, const char *input, const struct stat *info)
{
    if (items->count == items->capacity) {
        items->capacity = 2 * items->capacity + 16;
        items->all = or_exit(realloc(items->all, items->capacity * sizeof *items->all));
        items->files = or_exit(realloc(items->files, (items->capacity + MAX_INPUTS) * sizeof *items->files));
    }
    bool is_stream =
        names_stdin(input) || strcmp(input, "/dev/stdin") == 0 || (info && !S_ISREG(info->st_mode));
    char *copy = or_exit(strdup(input));
    items->all[items->count++] =
        (struct item){.input = copy, .title = input_title(copy), .is_stream = is_stream};
    if (info)
        items->files[items->file_count++] = (struct file_id){info->st_dev, info->st_ino};
}

static int compare_stems(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    int a_length = input_stem_length(a), b_length = input_stem_length(b);
    return a_length != b_length ? a_length - b_length : memcmp(a, b, (size_t)a_length);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* A name such as a.scan.png is a result only beside a file that it could have been made from. `names` are
 * sorted by stem. */
static bool is_earlier_result(const struct gpujob_value *ops, const char *name, const char **names,
                              size_t count)
{
    char source[NAME_MAX + 1];
    snprintf(source, sizeof source, "%.*s", path_stem_length(name), name);
    return op_find(ops, path_extension(source)) &&
           bsearch(&(const char *){source}, names, count, sizeof *names, compare_stems);
}

static int add_folder(struct items *items, const struct gpujob_value *ops, const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, versionsort);
    if (count < 0)
        return fail(EXIT_FAILED, "%s: cannot open: %s", path, strerror(errno));
    const char **names = or_exit(calloc((size_t)count + 1, sizeof *names));
    for (int i = 0; i < count; i++)
        names[i] = entries[i]->d_name;
    qsort(names, (size_t)count, sizeof *names, compare_stems);

    size_t first = items->count, skipped = 0;
    char examples[LISTED_SKIPS * (NAME_MAX + 2) + 1] = "";
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char input[PATH_MAX + NAME_MAX + 2];
        snprintf(input, sizeof input, "%s%s%s", path, *path_name(path) ? "/" : "", name);
        struct stat info;
        bool exists = stat(input, &info) == 0;
        if (exists && !S_ISREG(info.st_mode))
            continue;
        if (!is_earlier_result(ops, name, names, (size_t)count))
            add_item(items, input, exists ? &info : NULL);
        else if (++skipped <= LISTED_SKIPS)
            append(examples, sizeof examples, "%s%s", skipped > 1 ? ", " : "", name);
    }
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    free(names);
    if (skipped)
        report("%s: skipped %zu earlier result%s (%s%s); name a file to include it", path, skipped,
               skipped == 1 ? "" : "s", examples, skipped > LISTED_SKIPS ? ", ..." : "");
    return items->count > first ? 0 : fail(EXIT_FAILED, "%s: the folder has no files to work on", path);
}

int items_collect(struct items *items, const struct submission *submission)
{
    *items = (struct items){0};
    struct stat info;
    for (int i = 0; i < submission->input_count; i++) {
        const char *input = submission->inputs[i];
        bool exists = stat_input(input, &info);
        if (exists && S_ISDIR(info.st_mode) && !names_stdin(input))
            items->status |= add_folder(items, submission->chain->ops, input);
        else
            add_item(items, input, exists ? &info : NULL);
    }
    if (items->count == 0)
        return EXIT_FAILED;
    for (int i = 0; i < submission->with_count; i++)
        if (stat_input(submission->with[i], &info))
            items->files[items->file_count++] = (struct file_id){info.st_dev, info.st_ino};
    qsort(items->files, items->file_count, sizeof *items->files, compare_files);
    return 0;
}

struct item items_stacked(const struct items *items, const struct submission *submission)
{
    const char *first = items->all[0].input;
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s", submission->inputs[0]);
    for (size_t length = strlen(name); length > 0 && name[length - 1] == '/';)
        name[--length] = '\0';
    bool is_folder = submission->input_count == 1 && strcmp(first, submission->inputs[0]) != 0;
    bool has_name = path_name(name)[strspn(path_name(name), ".")];
    append(name, sizeof name, ".%s", path_extension(first));
    return (struct item){.input = or_exit(strdup(is_folder && has_name ? name : first)),
                         .title = "the stack",
                         .is_stream = items->all[0].is_stream};
}

void item_release(struct item *item)
{
    free(item->input);
    free(item->line);
    free(item->output);
}

void items_release(struct items *items)
{
    for (size_t i = 0; i < items->count; i++)
        item_release(&items->all[i]);
    free(items->all);
    free(items->files);
}

bool items_include_file(const struct items *items, const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && bsearch(&(struct file_id){info.st_dev, info.st_ino}, items->files,
                                             items->file_count, sizeof *items->files, compare_files);
}
