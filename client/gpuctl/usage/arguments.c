#include "client/gpuctl/usage/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const struct flag common_flags[] = {
    [COMMON_SOCKET] = {"socket", 0, "PATH", "the daemon's socket, in place of $GPUJOB_SOCKET"},
    [COMMON_HELP] = {"help", 'h', NULL, "show this help"},
    {0},
};

bool arguments_next(struct arguments *arguments, struct argument *argument)
{
    if (arguments->next < arguments->end && !arguments->only_operands &&
        strcmp(*arguments->next, "--") == 0) {
        arguments->only_operands = true;
        arguments->next++;
    }
    if (arguments->next == arguments->end)
        return false;
    char *text = *arguments->next++;
    *argument = (struct argument){.text = text};
    argument->is_flag = !arguments->only_operands && text[0] == '-' && text[1] != '\0';
    if (argument->is_flag && text[1] == '-') {
        size_t length = strcspn(text + 2, "=");
        snprintf(argument->name, sizeof argument->name, "%.*s", (int)length, text + 2);
        for (char *underscore = argument->name; (underscore = strchr(underscore, '_'));)
            *underscore = '-';
        argument->attached = text[2 + length] ? text + 3 + length : NULL;
    } else if (argument->is_flag) {
        argument->letter = text[1];
        argument->attached = text[2] ? text + 2 : NULL;
    }
    return true;
}

int flag_find(const struct flag *flags, const struct argument *argument)
{
    for (int i = 0; i < COMMAND_MAX_FLAGS && flags[i].name; i++)
        if (argument->letter ? argument->letter == flags[i].letter
                             : strcmp(argument->name, flags[i].name) == 0)
            return i;
    return -1;
}

int arguments_value(struct arguments *arguments, const struct argument *argument, const struct flag *flag,
                    const char **value)
{
    if (!flag->value && argument->attached)
        return fail(EXIT_USAGE, "%s: --%s takes no value", argument->text, flag->name);
    if (flag->value && !argument->attached && arguments->next == arguments->end)
        return fail(EXIT_USAGE, "%s needs a value: %s %s", argument->text, argument->text, flag->value);
    *value = !flag->value ? "" : argument->attached ? argument->attached : *arguments->next++;
    return 0;
}

static void offer_flags(struct suggestion *suggestion, const struct flag *flags)
{
    for (int i = 0; i < COMMAND_MAX_FLAGS && flags[i].name; i++)
        suggestion_offer(suggestion, "--", flags[i].name);
}

int arguments_store_flag(struct arguments *arguments, const struct argument *argument,
                         struct invocation *call, bool *help, struct suggestion *suggestion)
{
    const struct command *command = call->command;
    int index = flag_find(command->flags, argument);
    if (index >= 0)
        return arguments_value(arguments, argument, &command->flags[index], &call->values[index]);
    index = flag_find(common_flags, argument);
    if (index >= 0) {
        const char *none;
        *help |= index == COMMON_HELP;
        return arguments_value(arguments, argument, &common_flags[index],
                               index == COMMON_SOCKET ? &call->socket : &none);
    }

    struct suggestion own = {.typed = argument->letter ? argument->text + 1 : argument->name};
    suggestion = suggestion ? suggestion : &own;
    offer_flags(suggestion, command->flags);
    offer_flags(suggestion, common_flags);
    if (*suggestion->hint)
        return fail(EXIT_USAGE, "unknown flag %s%s", argument->text, suggestion->hint);
    return fail(EXIT_USAGE,
                "unknown flag %s; see gpuctl %s --help, or put -- before a name with a leading dash",
                argument->text, command->name);
}

int arguments_parse(struct arguments *arguments, struct invocation *call, bool *help)
{
    const struct command *command = call->command;
    call->operands = arguments->next;
    if (command->parses_itself) {
        call->operand_count = (int)(arguments->end - arguments->next);
        return 0;
    }
    for (struct argument argument; arguments_next(arguments, &argument);) {
        if (!argument.is_flag)
            call->operands[call->operand_count++] = argument.text;
        else if (arguments_store_flag(arguments, &argument, call, help, NULL))
            return EXIT_USAGE;
    }
    const char *usage = command->usage ? command->usage : "[FLAG]...";
    if (!*help && call->operand_count > command->max_operands)
        return fail(EXIT_USAGE, "unexpected argument \"%s\"; usage: gpuctl %s %s",
                    call->operands[command->max_operands], command->name, usage);
    if (!*help && call->operand_count < command->min_operands)
        return fail(EXIT_USAGE, "too few arguments; usage: gpuctl %s %s", command->name, usage);
    return 0;
}

int flag_index(const struct command *command, const char *name)
{
    struct argument argument = {0};
    snprintf(argument.name, sizeof argument.name, "%s", name);
    return flag_find(command->flags, &argument);
}

const char *flag_value(const struct invocation *call, const char *name)
{
    int index = flag_index(call->command, name);
    return index < 0 ? NULL : call->values[index];
}

static bool read_whole(const char *text, uint64_t min, uint64_t max, uint64_t *out)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || errno || number < min || number > max)
        return false;
    *out = number;
    return true;
}

int operand_job(const struct invocation *call, int index, uint64_t *job)
{
    if (!read_whole(call->operands[index], 1, INT64_MAX, job))
        return fail(EXIT_USAGE, "JOB is \"%s\"; it must be a job's id, as gpuctl active and gpuctl jobs show",
                    call->operands[index]);
    return 0;
}

int flag_number(const struct invocation *call, int index, uint64_t min, uint64_t max, uint64_t *out)
{
    const char *text = call->values[index];
    if (text && !read_whole(text, min, max, out))
        return fail(EXIT_USAGE, "--%s is \"%s\"; it must be a whole number from %" PRIu64 " to %" PRIu64,
                    call->command->flags[index].name, text, min, max);
    return 0;
}

int flag_number_named(const struct invocation *call, const char *name, uint64_t min, uint64_t max,
                      uint64_t *out)
{
    int index = flag_index(call->command, name);
    return index < 0 ? 0 : flag_number(call, index, min, max, out);
}
