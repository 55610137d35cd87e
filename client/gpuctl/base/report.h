/* Messages and exit statuses. Whatever came from a file, a name or another user reaches the terminal through
 * here, so that it cannot carry an escape sequence. Safe on any thread. */
#pragma once

#include "protocol/error.h"

#include <stdio.h>

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_NO_DAEMON };

/* Copies `length` bytes of text while they fit, with control characters and bytes that are not UTF-8 as \n,
 * \x1b and so on. Terminates `out` and returns it. */
const char *escape(char *out, size_t size, const char *text, size_t length);

/* `text` itself for a pipe or a file; for a terminal, `out` with the text escaped. */
const char *safe_for(FILE *stream, char *out, size_t size, const char *text);

/* Adds to the string in `out` what fits. */
void append(char *out, size_t size, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Prints "gpuctl: MESSAGE" as one escaped line on stderr. */
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* report that yields `status`, for `return fail(EXIT_USAGE, ...)`. */
#define fail(status, ...) (report(__VA_ARGS__), (int)(status))

/* The exit status that an error calls for. */
int exit_status_of(enum error_code code);

/* Reports `err`, after "SUBJECT: " unless that is NULL, and returns its exit status. */
int report_error(const char *subject, const struct error *err);

/* Prints one escaped line on stderr, with nothing before it. */
void report_plain(const char *line);

/* Shows `line` at the foot of stderr, a terminal, below whatever is printed through here. "" removes it. */
void report_set_footer(const char *line);

/* Call these before and after writing to stdout in any other way than print_line. */
void report_hide_footer(void);
void report_show_footer(void);

/* For a signal handler: erases the footer. */
void report_erase_footer(void);

/* Prints a line of results on stdout, as it is, without tearing the footer. */
void print_line(const char *text);

/* Flushes stdout. Returns EXIT_FAILED, after saying why, if any write to it has failed. */
int finish_stdout(void);

/* Returns `allocation`; if that is NULL, says so and exits. For small ones only. */
void *or_exit(void *allocation) __attribute__((returns_nonnull));
