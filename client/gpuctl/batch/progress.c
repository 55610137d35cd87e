#include "client/gpuctl/batch/progress.h"

#include "client/gpuctl/base/report.h"
#include "protocol/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { WIDEST_BAR = 40, NARROWEST_BAR = 5 };

bool progress_is_wanted(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void progress_draw(size_t done, size_t total, uint64_t elapsed_ns)
{
    char figures[96] = "", line[160] = "";
    append(figures, sizeof figures, "%zu/%zu", done, total);
    if (done > 0) {
        double rate = (double)done * (double)NS_PER_S / (double)elapsed_ns;
        unsigned long left = (unsigned long)((double)(total - done) / rate + 0.999);
        append(figures, sizeof figures, "  %.1f files/s  %lu:%02lu left", rate, left / 60, left % 60);
    }

    /* A line that wrapped could not be erased. */
    struct winsize window;
    int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    int width = columns - (int)strlen(figures) - (int)sizeof "[] ";
    width = width < WIDEST_BAR ? width : WIDEST_BAR;
    if (width >= NARROWEST_BAR) {
        char bar[WIDEST_BAR];
        memset(bar, '-', sizeof bar);
        memset(bar, '#', (size_t)width * done / total);
        append(line, sizeof line, "[%.*s] ", width, bar);
    }
    append(line, sizeof line, "%.*s", columns - 1, figures);
    report_set_footer(line);
}

void progress_print_times(const uint64_t stage_ns[STAGE_COUNT], size_t inputs, int threads,
                          uint64_t elapsed_ns)
{
    static const char *const names[STAGE_COUNT] = {"decode", "queue", "copies", "device", "encode"};
    double total = 1;
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        total += (double)stage_ns[stage];
    double elapsed_ms = (double)elapsed_ns / (double)NS_PER_MS;
    if (inputs == 1)
        report("1 input in %.2f ms", elapsed_ms);
    else
        report("%zu inputs in %.2f ms on %d thread%s; for each:", inputs, elapsed_ms, threads,
               threads == 1 ? "" : "s");
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        fprintf(stderr, "  %-7s %9.2f ms %3.0f%%\n", names[stage],
                (double)stage_ns[stage] / (double)NS_PER_MS / (double)inputs,
                100 * (double)stage_ns[stage] / total);
}
