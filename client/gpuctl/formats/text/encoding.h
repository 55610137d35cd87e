#pragma once

#include "client/gpuctl/formats/codec.h"

/* The file's text without a byte-order mark. UTF-16 becomes UTF-8 in `*converted`, for the caller to free. */
int text_decode(const struct reading *reading, struct text *text, char **converted);

/* Whether a column's name is the one asked for in UTF-8, whatever the case of its ASCII letters. The name may
 * still have its quotes doubled, and may be in Latin-1. */
bool names_match(struct text name, struct text wanted);
