#include "client/gpuctl/report.h"

#include "protocol/text.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <unistd.h>

enum { LINE_SIZE = PATH_MAX + 2 * ERROR_MESSAGE_SIZE };

static const char erase_line[] = "\r\033[K";

static pthread_mutex_t terminal_lock = PTHREAD_MUTEX_INITIALIZER;
static char footer[512];

/* The length of the printable character at `text`, or 0 if there is none. */
static size_t printable_size(const char *text, size_t available)
{
    unsigned char first = text[0];
    if (first < 0x80)
        return first >= ' ' && first != 0x7f;
    size_t size = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    char copy[5];
    if (size > available || text_copy_utf8(copy, sizeof copy, (struct text){text, size}) != size ||
        memcmp(copy, text, size) != 0)
        return 0;
    bool c1_control = first == 0xc2 && (unsigned char)text[1] < 0xa0;
    return c1_control ? 0 : size;
}

const char *escape(char *out, size_t size, const char *text, size_t length)
{
    size_t used = 0;
    for (size_t at = 0; at < length;) {
        char piece[5] = "";
        size_t printable = printable_size(text + at, length - at);
        if (printable)
            memcpy(piece, text + at, printable);
        else if (text[at] == '\n' || text[at] == '\r' || text[at] == '\t')
            snprintf(piece, sizeof piece, "\\%c", text[at] == '\n' ? 'n' : text[at] == '\r' ? 'r' : 't');
        else
            snprintf(piece, sizeof piece, "\\x%02x", (unsigned char)text[at]);
        size_t piece_size = strlen(piece);
        if (used + piece_size >= size)
            break;
        memcpy(out + used, piece, piece_size);
        used += piece_size;
        at += printable ? printable : 1;
    }
    out[used] = '\0';
    return out;
}

void print_text(FILE *stream, const char *text)
{
    char escaped[LINE_SIZE];
    fputs(isatty(fileno(stream)) ? escape(escaped, sizeof escaped, text, strlen(text)) : text, stream);
}

void report(const char *format, ...)
{
    char message[LINE_SIZE], escaped[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    escape(escaped, sizeof escaped, message, strlen(message));

    pthread_mutex_lock(&terminal_lock);
    fprintf(stderr, "%sgpuctl: %s\n%s", *footer ? erase_line : "", escaped, footer);
    pthread_mutex_unlock(&terminal_lock);
}

int exit_status_of(enum error_code code)
{
    return code == ERR_NO_DAEMON ? EXIT_NO_DAEMON : EXIT_FAILED;
}

int report_error(const char *subject, const struct error *err)
{
    report("%s%s%s", subject ? subject : "", subject ? ": " : "", err->message);
    return exit_status_of(err->code);
}

void report_set_footer(const char *line)
{
    pthread_mutex_lock(&terminal_lock);
    if (*footer || *line)
        fprintf(stderr, "%s%s", erase_line, line);
    snprintf(footer, sizeof footer, "%s", line);
    pthread_mutex_unlock(&terminal_lock);
}

void print_line(const char *text)
{
    pthread_mutex_lock(&terminal_lock);
    if (*footer)
        fputs(erase_line, stderr);
    print_text(stdout, text);
    putchar('\n');
    fflush(stdout);
    fputs(footer, stderr);
    pthread_mutex_unlock(&terminal_lock);
}
