/* Parts of paths, and what kind of input a word names. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What follows the last slash. */
static inline const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The length of the folder with its slash, for "%.*s". */
static inline int path_folder_length(const char *path)
{
    return (int)(path_name(path) - path);
}

/* The length of the name without its extension. A leading dot starts none. */
static inline int path_stem_length(const char *path)
{
    const char *name = path_name(path), *dot = strrchr(name, '.');
    return (int)(dot && dot != name ? (size_t)(dot - name) : strlen(name));
}

/* Without the dot; "" if there is none. */
static inline const char *path_extension(const char *path)
{
    const char *dot = path_name(path) + path_stem_length(path);
    return *dot ? dot + 1 : dot;
}

/* As path_stem_length, but a.csv.gz has the stem a. */
static inline int input_stem_length(const char *input)
{
    char inner[NAME_MAX + 1];
    if (strcasecmp(path_extension(input), "gz") != 0)
        return path_stem_length(input);
    snprintf(inner, sizeof inner, "%.*s", path_stem_length(input), path_name(input));
    return path_stem_length(inner);
}

static inline bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* "-", or a name such as /dev/stdout. That leads to whatever the shell opened, which must not be replaced. */
static inline bool names_stdout(const char *output)
{
    struct stat named, standard;
    return strcmp(output, "-") == 0 || (!*path_extension(output) && stat(output, &named) == 0 &&
                                        fstat(STDOUT_FILENO, &standard) == 0 && same_file(&named, &standard));
}

static inline bool names_buffer(const char *input)
{
    return input[0] == '@';
}

static inline bool names_stdin(const char *input)
{
    return strcmp(input, "-") == 0;
}

/* For messages. */
static inline const char *input_title(const char *input)
{
    return names_stdin(input) ? "stdin" : input;
}
