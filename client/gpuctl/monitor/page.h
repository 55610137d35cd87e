/* The daemon's status as a page for a person, in parts that `status` and `top` arrange. */
#pragma once

#include "client/gpuctl/monitor/show.h"

struct page {
    FILE *out;
    const struct gpujob_value *status;
    /* An earlier status of the same daemon, and the time since. With one, loads are recent; with NULL they
     * cover the daemon's or the client's life. */
    const struct gpujob_value *earlier;
    double elapsed_us;
};

/* Whether the user's locale shows block characters. */
bool page_has_unicode(void);

/* The daemon, its device, memory, streams, queue and log. */
void page_print_summary(const struct page *page);

/* Prints a blank line and a table, or nothing if it would be empty. */
void page_print_ops(const struct page *page);

/* The share of the time that a stream was busy. */
double page_stream_load(const struct page *page, size_t stream);
