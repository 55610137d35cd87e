#include "kernels/graph/scope.h"

#include <stdio.h>

static const char *const input_names[MAX_INPUTS + 1] = {"src", "y", "z", "w"};

int scope_find(const struct scope *scope, struct text name)
{
    if (text_is(name, "x"))
        return (int)scope->x;
    int input = text_find(name, input_names);
    if (input >= 0)
        return input < (int)scope->input_count ? input : -1;
    for (unsigned i = scope->input_count; i < scope->count && name.size > 0; i++)
        if (scope->names[i].size == name.size && memcmp(scope->names[i].data, name.data, name.size) == 0)
            return (int)i;
    return -1;
}

int scope_refuse(const struct scope *scope, struct text name, struct error *err)
{
    int input = text_find(name, input_names);
    if (input >= 0)
        return error_set(err, ERR_BAD_OP, "%s needs a job with %d inputs, and this one has fewer",
                         input_names[input], input + 1);

    char known[120] = "x";
    for (unsigned i = 0; i < scope->count; i++) {
        struct text each = i < scope->input_count ? text_of(input_names[i]) : scope->names[i];
        if (each.size > 0)
            snprintf(known + strlen(known), sizeof known - strlen(known), ", %.*s", TEXT_ARG(each));
    }
    return error_set(err, ERR_BAD_OP, "'%.*s' is unknown; the arrays so far are %s", TEXT_ARG(name), known);
}
