#include "client/gpuctl/usage/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { MAX_WORD = 40 };

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    size_t cost[MAX_WORD + 1][MAX_WORD + 1];
    for (size_t i = 0; i <= a_size; i++)
        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
            cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + !same);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[a_size][b_size];
}

void suggestion_offer(struct suggestion *suggestion, const char *prefix, const char *word)
{
    size_t typed_size = strlen(suggestion->typed), word_size = strlen(word);
    if (typed_size > MAX_WORD || word_size > MAX_WORD)
        return;
    size_t distance = edit_distance(suggestion->typed, typed_size, word, word_size);
    bool abbreviated = typed_size >= 3 && strncmp(word, suggestion->typed, typed_size) == 0;
    bool near = abbreviated || distance <= (word_size + 2) / 4 || distance <= 1;
    if (near && (!*suggestion->hint || distance < suggestion->distance)) {
        suggestion->distance = distance;
        snprintf(suggestion->hint, sizeof suggestion->hint, "; did you mean %s%s?", prefix, word);
    }
}
