/* Messages and exit statuses. Whatever came from a file, a name or another user reaches the terminal through
 * here, so that it cannot carry an escape sequence. Safe on any thread. */
#pragma once

#include "protocol/error.h"

#include <stdio.h>

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_NO_DAEMON };

/* Copies `length` bytes of text while they fit, with control characters and bytes that are not UTF-8 as \n,
 * \x1b and so on. Terminates `out` and returns it. */
const char *escape(char *out, size_t size, const char *text, size_t length);

/* Writes text as it is to a pipe or a file, and escaped to a terminal. */
void print_text(FILE *stream, const char *text);

/* Prints "gpuctl: MESSAGE" as one escaped line on stderr. */
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* report that yields `status`, for `return fail(EXIT_USAGE, ...)`. */
#define fail(status, ...) (report(__VA_ARGS__), (int)(status))

/* The exit status that an error calls for. */
int exit_status_of(enum error_code code);

/* Reports `err`, after "SUBJECT: " unless that is NULL, and returns its exit status. */
int report_error(const char *subject, const struct error *err);

/* Shows `line` at the foot of stderr, a terminal, below whatever is printed through here. "" removes it. */
void report_set_footer(const char *line);

/* Prints a line of results on stdout, without tearing the footer. */
void print_line(const char *text);
