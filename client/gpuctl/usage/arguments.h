/* Splitting a command line into flags and operands, which may come in any order. */
#pragma once

#include "client/gpuctl/usage/command.h"
#include "client/gpuctl/usage/suggest.h"

enum { COMMON_SOCKET, COMMON_HELP };

/* What every command takes; ends with a flag without a name. */
extern const struct flag common_flags[];

struct arguments {
    char **next, **end;
    bool only_operands; /* after "--" */
};

struct argument {
    char *text; /* as typed */
    bool is_flag;
    char name[64];        /* of --name or --name=value; else "" */
    char letter;          /* of -x or -xvalue; else 0 */
    const char *attached; /* the value in the same word, or NULL */
};

/* False at the end. */
bool arguments_next(struct arguments *arguments, struct argument *argument);

/* The index of the flag that `argument` names in a list that ends with a nameless one, or -1. */
int flag_find(const struct flag *flags, const struct argument *argument);

/* These return 0, or EXIT_USAGE after saying why. */

/* Takes the value of `flag`, just read as `argument`: "" if it has none. */
int arguments_value(struct arguments *arguments, const struct argument *argument, const struct flag *flag,
                    const char **value);

/* Stores a flag of call->command's or a common one in `call`, setting `*help` for --help. Any other is
 * refused; `suggestion`, if not NULL, has been offered further flags that the caller knows. */
int arguments_store_flag(struct arguments *arguments, const struct argument *argument,
                         struct invocation *call, bool *help, struct suggestion *suggestion);

/* Fills `call` from the rest of the arguments, reusing their array for the operands. */
int arguments_parse(struct arguments *arguments, struct invocation *call, bool *help);
