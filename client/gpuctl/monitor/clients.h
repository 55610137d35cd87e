/* The page's table of clients. */
#pragma once

#include "client/gpuctl/monitor/page.h"

/* Prints a blank line and a row for each of the `most` heaviest processes, or nothing if there are none. With
 * an earlier status, those that have just gone have a row too, one for each user and name. */
void clients_print(const struct page *page, size_t most);
