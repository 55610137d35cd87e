#pragma once

#include "client/gpuctl/formats/codec.h"

/* The file's text without a byte-order mark. UTF-16 becomes UTF-8 in `*converted`, for the caller to free. */
int text_decode(const struct reading *reading, struct text *text, char **converted);

/* A cell may still have its quotes doubled. */
enum name_form { AS_TYPED, UTF8_CELL, LATIN1_CELL };

/* Orders a name and one asked for in UTF-8, as strcmp does, whatever the case of their ASCII letters. */
int compare_names(struct text name, struct text wanted, enum name_form form);
