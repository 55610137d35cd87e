/* "Did you mean": picks the known word nearest to a mistyped one. */
#pragma once

#include <stddef.h>

/* Set `typed` and zero the rest. */
struct suggestion {
    const char *typed;
    size_t distance;
    char hint[96]; /* "; did you mean blur?", or "" while nothing is near enough */
};

/* Considers `word`, which would be shown after `prefix`. */
void suggestion_offer(struct suggestion *suggestion, const char *prefix, const char *word);
