/* The list of commands, and `help`, which shows it. */
#pragma once

#include "client/gpuctl/usage/command.h"

#define COMMAND(name) extern const struct command command_##name;
#include "client/gpuctl/commands/commands.def"
#undef COMMAND

/* In the order that help lists them; ends with NULL. */
extern const struct command *const commands[];

const struct command *command_find(const char *name);

/* Says that there is no such command, and returns EXIT_USAGE. */
int command_refuse_unknown(const char *name);

void commands_print_overview(FILE *stream);
