/* A full-screen display on the terminal at stdout. Any exit, by a signal too, restores the terminal. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct screen_size {
    int columns, rows;
};

enum screen_event { SCREEN_TIME_UP, SCREEN_REDRAW, SCREEN_QUIT };

void screen_open(void);

struct screen_size screen_size(void);

/* Replaces what is shown with lines of printable UTF-8, cut to fit. */
void screen_draw(const char *text);

/* Waits for a time of clock_ns(), a resize, a return to the foreground, or the key q. */
enum screen_event screen_wait(uint64_t deadline_ns);
