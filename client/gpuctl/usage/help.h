/* Help pages, on stdout. */
#pragma once

#include "client/gpuctl/usage/command.h"

void help_command(const struct command *command);

/* Copies `text` with a capital first letter, and returns `out`. */
const char *as_sentence(char *out, size_t size, const char *text);

/* Pieces of a page. */
void help_flag(const struct flag *flag);
void help_examples(const char *lines);
