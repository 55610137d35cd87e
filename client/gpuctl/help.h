/* Help pages, on stdout. */
#pragma once

#include "client/gpuctl/command.h"

void help_overview(FILE *stream);
void help_command(const struct command *command);

/* Copies `text` with a capital first letter, and returns `out`. */
const char *as_sentence(char *out, size_t size, const char *text);

/* Pieces of a page. */
void help_flag(const struct flag *flag);
void help_examples(const char *lines);

/* Says that there is no such command, and returns EXIT_USAGE. */
int help_unknown_command(const char *name);
