#include "client/gpuctl/steps/geometry.h"

#include <string.h>

/* Whether an index has a minus, but for one in "..., LAST", which is about the channels. */
static bool may_reverse(const char *index)
{
    const char *minus = strchr(index, '-'), *rest = strstr(index, "...");
    return minus && (!rest || minus < rest || strchr(rest, ',') != strrchr(rest, ','));
}

bool steps_rearrange(const struct chain *chain)
{
    for (const struct chain_step *step = chain->steps; step < chain->steps + chain->count; step++) {
        if (strcmp(step->name, "transpose") == 0 || strcmp(step->name, "sort") == 0)
            return true;
        for (int i = 0; step->params.flags[i].name; i++) {
            const char *name = step->params.flags[i].name, *value = step->values[i];
            if (value && (strcmp(name, "box") == 0 || (strcmp(name, "index") == 0 && may_reverse(value))))
                return true;
        }
    }
    return false;
}
