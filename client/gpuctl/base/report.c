#include "client/gpuctl/base/report.h"

#include "protocol/text.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <unistd.h>

enum { LINE_SIZE = PATH_MAX + 2 * ERROR_MESSAGE_SIZE };

static const char erase_line[] = "\r\033[K";

static pthread_mutex_t terminal_lock = PTHREAD_MUTEX_INITIALIZER;
static char footer[512];
static bool footer_is_hidden;
static atomic_bool footer_is_drawn; /* read by signal handlers too */
static int stdout_errno;

const char *escape(char *out, size_t size, const char *text, size_t length)
{
    size_t used = 0;
    for (size_t at = 0; at < length;) {
        char piece[5] = "";
        size_t printable = text_printable_size((struct text){text + at, length - at});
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

const char *safe_for(FILE *stream, char *out, size_t size, const char *text)
{
    return isatty(fileno(stream)) ? escape(out, size, text, strlen(text)) : text;
}

void append(char *out, size_t size, const char *format, ...)
{
    size_t used = strlen(out);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out + used, size - used, format, arguments);
    va_end(arguments);
}

/* Takes the terminal's lock and erases the footer. */
static void begin_writing(void)
{
    pthread_mutex_lock(&terminal_lock);
    if (footer_is_drawn)
        fputs(erase_line, stderr);
    footer_is_drawn = false;
}

static void end_writing(void)
{
    footer_is_drawn = *footer && !footer_is_hidden;
    if (footer_is_drawn)
        fputs(footer, stderr);
    pthread_mutex_unlock(&terminal_lock);
}

void report_plain(const char *line)
{
    char escaped[LINE_SIZE];
    escape(escaped, sizeof escaped, line, strlen(line));
    begin_writing();
    fprintf(stderr, "%s\n", escaped);
    end_writing();
}

void report(const char *format, ...)
{
    char line[LINE_SIZE] = "gpuctl: ";
    size_t used = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, sizeof line - used, format, arguments);
    va_end(arguments);
    report_plain(line);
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
    begin_writing();
    snprintf(footer, sizeof footer, "%s", line);
    end_writing();
}

void report_hide_footer(void)
{
    begin_writing();
    footer_is_hidden = true;
    end_writing();
}

void report_show_footer(void)
{
    begin_writing();
    footer_is_hidden = false;
    end_writing();
}

void report_erase_footer(void)
{
    if (footer_is_drawn)
        (void)!write(STDERR_FILENO, erase_line, sizeof erase_line - 1);
}

void print_line(const char *text)
{
    begin_writing();
    if (puts(text) < 0 || fflush(stdout) != 0)
        stdout_errno = errno;
    end_writing();
}

int finish_stdout(void)
{
    if (fflush(stdout) != 0)
        stdout_errno = errno;
    if (!ferror(stdout))
        return EXIT_DONE;
    return fail(EXIT_FAILED, "stdout: cannot write: %s", strerror(stdout_errno ? stdout_errno : EIO));
}

void *or_exit(void *allocation)
{
    if (!allocation)
        _exit(fail(EXIT_FAILED, "out of memory"));
    return allocation;
}
