#include "client/gpuctl/commands/commands.h"

#include "client/gpuctl/usage/help.h"
#include "client/gpuctl/usage/suggest.h"

#include <string.h>

const struct command *const commands[] = {
#define COMMAND(name) &command_##name,
#include "client/gpuctl/commands/commands.def"
#undef COMMAND
    NULL,
};

const struct command *command_find(const char *name)
{
    for (int i = 0; commands[i]; i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

void commands_print_overview(FILE *stream)
{
    fputs("Usage: gpuctl [--socket PATH] COMMAND [ARGUMENT]...\n"
          "       gpuctl --help | --version\n\n"
          "Runs image and array jobs on the GPU through gpujobd, which it starts if needed.\n\n"
          "Commands:\n",
          stream);
    for (int i = 0; commands[i]; i++)
        fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n"
          "  gpuctl submit blur --sigma 2 photo.jpg\n"
          "  gpuctl submit greyscale --then blur photos/ -o out/\n"
          "  gpuctl submit reduce --fn max prices.csv\n\n"
          "For more, see gpuctl COMMAND --help, gpuctl ops and man gpuctl.\n",
          stream);
}

int command_refuse_unknown(const char *name)
{
    struct suggestion suggestion = {.typed = name};
    for (int i = 0; commands[i]; i++)
        suggestion_offer(&suggestion, "", commands[i]->name);
    return fail(EXIT_USAGE, "unknown command \"%s\"%s", name,
                *suggestion.hint ? suggestion.hint
                                 : "; gpuctl --help lists them, and ops follow gpuctl submit");
}

static int run_help(const struct invocation *call)
{
    if (call->operand_count == 0) {
        commands_print_overview(stdout);
        return EXIT_DONE;
    }
    const struct command *command = command_find(call->operands[0]);
    if (!command)
        return command_refuse_unknown(call->operands[0]);
    help_command(command);
    return EXIT_DONE;
}

const struct command command_help = {
    .name = "help",
    .usage = "[COMMAND]",
    .summary = "Show how to use a command",
    .examples = "gpuctl help submit\n",
    .max_operands = 1,
    .run = run_help,
};
