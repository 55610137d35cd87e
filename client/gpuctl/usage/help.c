#include "client/gpuctl/usage/help.h"

#include "client/gpuctl/usage/arguments.h"

#include <ctype.h>
#include <string.h>

enum { PAGE_WIDTH = 80, SUMMARY_COLUMN = 26 };

/* Prints words from `column` on, continuing at SUMMARY_COLUMN on further lines. */
static void print_wrapped(int column, const char *text)
{
    if (column >= SUMMARY_COLUMN - 1) {
        putchar('\n');
        column = 0;
    }
    for (text += strspn(text, " "); *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column > SUMMARY_COLUMN && column + 1 + length > PAGE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%.*s", column < SUMMARY_COLUMN ? SUMMARY_COLUMN - column : 1, "", length, text);
        text += length;
    }
    putchar('\n');
}

const char *as_sentence(char *out, size_t size, const char *text)
{
    snprintf(out, size, "%s", text);
    out[0] = (char)toupper((unsigned char)out[0]);
    return out;
}

void help_flag(const struct flag *flag)
{
    int column = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
    column += printf("--%s%s%s", flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
    char summary[1024];
    print_wrapped(column, as_sentence(summary, sizeof summary, flag->summary));
}

void help_examples(const char *lines)
{
    printf("\nExamples:\n");
    while (*lines) {
        size_t length = strcspn(lines, "\n");
        printf("  %.*s\n", (int)length, lines);
        lines += length + (lines[length] == '\n');
    }
}

void help_command(const struct command *command)
{
    printf("Usage: gpuctl %s %s%s[FLAG]...\n\n", command->name, command->usage ? command->usage : "",
           command->usage ? " " : "");
    printf("%s.\n", command->summary);
    if (command->description)
        printf("\n%s", command->description);
    printf("\nFlags:\n");
    for (int i = 0; i < COMMAND_MAX_FLAGS && command->flags[i].name; i++)
        help_flag(&command->flags[i]);
    for (int i = 0; common_flags[i].name; i++)
        help_flag(&common_flags[i]);
    help_examples(command->examples);
}
