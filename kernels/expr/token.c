#include "kernels/expr/token.h"

#include "kernels/expr/expr.h"

#include <stdlib.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static char lower(char c)
{
    return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

static bool is_word(char c)
{
    return is_digit(c) || c == '_' || (lower(c) >= 'a' && lower(c) <= 'z');
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* 16 or more for what is no digit. */
static unsigned digit_value(char c)
{
    return is_digit(c) ? (unsigned)(c - '0') : lower(c) >= 'a' ? (unsigned)(lower(c) - 'a') + 10 : 16;
}

static unsigned base_of(struct text number)
{
    int mark = number.size > 2 && number.data[0] == '0' ? lower(number.data[1]) : 0;
    return mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
}

/* Takes trailing letters too, so that 2x is one bad number. */
static size_t number_size(struct text rest)
{
    size_t size = 1;
    for (; size < rest.size; size++) {
        char c = rest.data[size];
        bool signs_exponent = is_one_of(c, "+-") && lower(rest.data[size - 1]) == 'e' && base_of(rest) == 10;
        if (!is_word(c) && c != '.' && !signs_exponent)
            break;
    }
    return size;
}

/* Leaves out the base's prefix and the underscores. False if one of those is not between digits. */
static bool copy_digits(char *out, struct text number, unsigned base)
{
    size_t start = base == 10 ? 0 : 2;
    for (size_t i = start; i < number.size; i++) {
        if (number.data[i] != '_')
            *out++ = number.data[i];
        else if (i + 1 == number.size || digit_value(number.data[i + 1]) >= base ||
                 (i > start && digit_value(number.data[i - 1]) >= base))
            return false;
    }
    *out = '\0';
    return true;
}

static int refuse_number(const struct token *token, struct error *err)
{
    return error_at(err, token->column, "'%.*s' is not a number such as 12, 0xff, 2.5 or 1e-3",
                    TEXT_ARG(token->text));
}

static int read_number(struct token *token, struct error *err)
{
    char digits[EXPR_MAX_LENGTH + 1], *end;
    unsigned base = base_of(token->text);
    if (!copy_digits(digits, token->text, base))
        return refuse_number(token, err);

    if (base == 10 && strpbrk(digits, ".eE")) {
        token->kind = TOKEN_REAL;
        token->real = strtod(digits, &end);
        return *end || strpbrk(digits, "xX") ? refuse_number(token, err) : 0;
    }
    token->kind = TOKEN_INTEGER;
    for (const char *at = digits; *at; at++) {
        if (digit_value(*at) >= base)
            return refuse_number(token, err);
        if (__builtin_mul_overflow(token->integer, base, &token->integer) ||
            __builtin_add_overflow(token->integer, digit_value(*at), &token->integer))
            return error_at(err, token->column, "%.*s does not fit 64 bits; write a float, such as 1e20",
                            TEXT_ARG(token->text));
    }
    if (base == 10 && digits[0] == '0' && token->integer != 0)
        return error_at(err, token->column, "%.*s has a leading zero; leave it out, or write 0o for octal",
                        TEXT_ARG(token->text));
    return 0;
}

static int read_symbol(struct token *token, char next, struct error *err)
{
    char c = token->text.data[0];
    bool doubled = next == c,
         pair = (doubled && is_one_of(c, "*/<>")) || (next == '=' && is_one_of(c, "<>=!"));
    token->kind = TOKEN_SYMBOL;
    token->text.size = pair ? 2 : 1;

    const char *meant = c == '&' ? "and" : c == '|' ? "or" : c == '!' ? "not" : "==";
    if (doubled ? is_one_of(c, "&|") : !pair && is_one_of(c, "!="))
        return error_at(err, token->column, "'%.*s' is not an operator; write '%s'", doubled ? 2 : 1,
                        token->text.data, meant);
    if (pair || is_one_of(c, "+-*/%<>&|^~(),[]"))
        return 0;
    if (c > ' ' && c <= '~')
        return error_at(err, token->column, "'%c' is not a number, a name or an operator", c);
    return error_at(err, token->column, "the byte 0x%02x is not printable ASCII", (unsigned char)c);
}

int token_next(struct token *token, struct text source, struct error *err)
{
    size_t at = token->column ? token->column - 1 + token->text.size : 0;
    while (at < source.size && is_one_of(source.data[at], " \t\r\n"))
        at++;
    *token = (struct token){.kind = TOKEN_END, .text = {"", 0}, .column = (unsigned)at + 1};
    if (at == source.size)
        return 0;

    struct text rest = {source.data + at, source.size - at};
    char first = rest.data[0], next = rest.size > 1 ? rest.data[1] : '\0';
    token->text.data = rest.data;
    if (is_digit(first) || (first == '.' && is_digit(next))) {
        token->text.size = number_size(rest);
        return read_number(token, err);
    }
    if (!is_word(first))
        return read_symbol(token, next, err);
    token->kind = TOKEN_WORD;
    while (token->text.size < rest.size && is_word(rest.data[token->text.size]))
        token->text.size++;
    return 0;
}
