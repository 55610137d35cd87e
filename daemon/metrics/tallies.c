#include "daemon/metrics/tallies.h"

#include "protocol/clock.h"

#include <stdio.h>
#include <string.h>

static struct tally *find_or_make(struct tallies *tallies, uid_t uid, const char *name)
{
    struct tally *stalest = tallies->all;
    for (struct tally *tally = tallies->all; tally < tallies->all + tallies->count; tally++) {
        if (tally->uid == uid && strncmp(tally->name, name, sizeof tally->name - 1) == 0)
            return tally;
        if (tally->updated_ns < stalest->updated_ns)
            stalest = tally;
    }
    struct tally *made = tallies->count < MAX_TALLIES ? &tallies->all[tallies->count++] : stalest;
    *made = (struct tally){.uid = uid};
    snprintf(made->name, sizeof made->name, "%s", name);
    return made;
}

void tallies_add(struct tallies *tallies, uid_t uid, const char *name, uint64_t jobs, uint64_t busy_ns)
{
    if (jobs == 0 && busy_ns == 0)
        return;
    struct tally *tally = find_or_make(tallies, uid, name);
    tally->jobs += jobs;
    tally->busy_ns += busy_ns;
    tally->updated_ns = clock_ns();
}
