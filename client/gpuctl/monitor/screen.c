#include "client/gpuctl/monitor/screen.h"

#include "client/gpuctl/monitor/table.h"
#include "protocol/clock.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define ENTER "\033[?1049h\033[?25l" /* the alternate screen, with no cursor */
#define LEAVE "\033[?25h\033[?1049l"
#define HOME "\033[H"
#define ERASE_LINE "\033[K"

static struct termios saved_mode;
static volatile sig_atomic_t entered, stale;
static sigset_t waiting_mask;

/* These three are safe in a signal handler. */
static void send_codes(const char *codes)
{
    while (write(STDOUT_FILENO, codes, strlen(codes)) < 0 && errno == EINTR)
        continue;
}

static void enter(void)
{
    struct termios mode = saved_mode;
    mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    mode.c_cc[VMIN] = 1;
    mode.c_cc[VTIME] = 0;
    tcdrain(STDOUT_FILENO); /* a job in the background stops here, having changed nothing */
    entered = stale = true;
    tcsetattr(STDOUT_FILENO, TCSANOW, &mode);
    send_codes(ENTER);
}

static void leave(void)
{
    if (!entered)
        return;
    send_codes(LEAVE);
    tcsetattr(STDOUT_FILENO, TCSANOW, &saved_mode);
    entered = false;
}

/* Lets the signal do what it would have done, on a restored terminal. Only a stop comes back. */
static void pass_on(int number)
{
    int saved_errno = errno;
    struct sigaction ours;
    leave();
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    raise(number);
    sigaction(number, &ours, NULL);
    enter();
    errno = saved_errno;
}

static void note_resize(int number)
{
    (void)number;
    stale = true;
}

void screen_open(void)
{
    static const int endings[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE, SIGALRM, SIGUSR1, SIGUSR2,
                                  SIGXCPU, SIGABRT, SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,  SIGTSTP};
    static char buffer[1 << 16]; /* a frame goes out in one write, so that it does not flicker */
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    tcgetattr(STDOUT_FILENO, &saved_mode);
    atexit(leave);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        struct sigaction inherited;
        if (sigaction(endings[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(endings[i],
                      &(struct sigaction){.sa_handler = pass_on, .sa_flags = SA_NODEFER | SA_RESTART}, NULL);
    }

    /* Held back except while waiting, so that none slips in between a check and the wait. */
    sigset_t resize;
    sigemptyset(&resize);
    sigaddset(&resize, SIGWINCH);
    sigprocmask(SIG_BLOCK, &resize, &waiting_mask);
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = note_resize}, NULL);
    enter();
}

struct screen_size screen_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0)
        return (struct screen_size){80, 24};
    return (struct screen_size){size.ws_col, size.ws_row};
}

void screen_draw(const char *text)
{
    struct screen_size size = screen_size();
    stale = false;
    fputs(HOME, stdout);
    for (int row = 0; row < size.rows; row++) {
        size_t length = strcspn(text, "\n");
        int columns = size.columns;
        int fitting = (int)text_fit(text, length, &columns);
        /* Erasing after a full line would take its last character. */
        printf("%s%.*s%s", row > 0 ? "\r\n" : "", fitting, text, columns < size.columns ? ERASE_LINE : "");
        text += length + (text[length] == '\n');
    }
    fflush(stdout);
}

enum screen_event screen_wait(uint64_t deadline_ns)
{
    struct pollfd watched[] = {{isatty(STDIN_FILENO) ? STDIN_FILENO : -1, POLLIN, 0}, {STDOUT_FILENO, 0, 0}};
    for (;;) {
        uint64_t now = clock_ns(), left = deadline_ns > now ? deadline_ns - now : 0;
        struct timespec timeout = {.tv_sec = (time_t)(left / NS_PER_S), .tv_nsec = (long)(left % NS_PER_S)};
        int ready = stale ? -1 : ppoll(watched, 2, &timeout, &waiting_mask);
        if (stale)
            return SCREEN_REDRAW;
        if (ready == 0)
            return SCREEN_TIME_UP;
        char key = 0;
        if (ready > 0 && (watched[1].revents || read(STDIN_FILENO, &key, 1) <= 0 || key == 'q' || key == 'Q'))
            return SCREEN_QUIT;
    }
}
