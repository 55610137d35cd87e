/* Borrowed strings, as MessagePack gives them: a length and no terminator. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

struct text {
    const char *data;
    size_t size;
};

/* Arguments for "%.*s", cut so that a hostile string cannot crowd out the rest of a message. */
#define TEXT_ARG(text) (int)((text).size < 64 ? (text).size : 64), (text).data

static inline struct text text_of(const char *string)
{
    struct text text = {string, strlen(string)};
    return text;
}

/* Names are short and mostly differ at once, so this beats two calls into libc. */
static inline bool text_is(struct text text, const char *string)
{
    size_t same = 0;
    while (same < text.size && string[same] == text.data[same] && string[same] != '\0')
        same++;
    return same == text.size && string[same] == '\0';
}

/* For small tables, where collisions cost little. */
static inline size_t text_hash(struct text text)
{
    size_t hash = 0;
    for (size_t i = 0; i < text.size; i++)
        hash = hash * 33 + (unsigned char)text.data[i];
    return hash ^ hash >> 12;
}

/* The index of `text` in a NULL-ended list, or -1. */
int text_find(struct text text, const char *const *names);

/* Writes a NULL-ended list as "a, b, c", cut to fit, and returns `out`. */
const char *text_join(char *out, size_t size, const char *const *names);

/* The length of the first character; 0 if there is none, or it is a control character or not UTF-8. */
size_t text_printable_size(struct text text);

/* Copies whole characters while they fit, with '?' for NUL and for bytes that are not UTF-8. Terminates
 * `out` and returns its length. */
size_t text_copy_utf8(char *out, size_t size, struct text text);

#ifdef __cplusplus
}
#endif
