#include "protocol/text.h"

#include <stdint.h>
#include <stdio.h>

int text_find(struct text text, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (text_is(text, names[i]))
            return i;
    return -1;
}

const char *text_join(char *out, size_t size, const char *const *names)
{
    out[0] = '\0';
    for (size_t i = 0, used = 0; names[i] && used < size; i++)
        used += (size_t)snprintf(out + used, size - used, "%s%s", i ? ", " : "", names[i]);
    return out;
}

/* The length of the character at `s`, or 0 if it is NUL, cut short, overlong or a surrogate. */
static size_t character_size(const unsigned char *s, size_t available)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (s[0] < 0x80)
        return s[0] != 0;
    size_t size = s[0] >= 0xf8 ? 0 : s[0] >= 0xf0 ? 4 : s[0] >= 0xe0 ? 3 : s[0] >= 0xc0 ? 2 : 0;
    if (size == 0 || size > available)
        return 0;
    uint32_t point = s[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (s[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < least[size] || point > 0x10ffff || surrogate ? 0 : size;
}

size_t text_printable_size(struct text text)
{
    const unsigned char *s = (const unsigned char *)text.data;
    size_t size = text.size > 0 ? character_size(s, text.size) : 0;
    bool control = size == 1 ? s[0] < ' ' || s[0] == 0x7f : size == 2 && s[0] == 0xc2 && s[1] < 0xa0;
    unsigned point = size == 3 ? (s[0] & 0xfU) << 12 | (s[1] & 0x3fU) << 6 | (s[2] & 0x3fU) : 0;
    /* Unicode's line breaks, and what changes the direction of the text around it. */
    bool rearranges = (size == 2 && s[0] == 0xd8 && s[1] == 0x9c) || point == 0x200e || point == 0x200f ||
                      (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return control || rearranges ? 0 : size;
}

size_t text_copy_utf8(char *out, size_t size, struct text text)
{
    size_t at = 0;
    while (at < text.size) {
        size_t valid = character_size((const unsigned char *)text.data + at, text.size - at);
        size_t step = valid ? valid : 1;
        if (at + step >= size)
            break;
        memcpy(out + at, valid ? text.data + at : "?", step);
        at += step;
    }
    out[at] = '\0';
    return at;
}
