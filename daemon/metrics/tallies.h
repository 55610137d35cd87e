/* Jobs and busy time, summed by uid and name in a fixed room. They outlast the connections that they count.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { MAX_TALLIES = 512 };

struct tally {
    uid_t uid;
    char name[16];
    uint64_t jobs, busy_ns;
    uint64_t updated_ns;
};

/* Starts zeroed, and may be copied. */
struct tallies {
    size_t count;
    struct tally all[MAX_TALLIES];
};

/* When there is no room, a new tally replaces the one that was added to longest ago. */
void tallies_add(struct tallies *tallies, uid_t uid, const char *name, uint64_t jobs, uint64_t busy_ns);
