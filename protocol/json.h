/* Writing MessagePack values as JSON that is valid, and safe on a terminal, whatever they hold. */
#pragma once

#include "protocol/text.h"

#include <msgpack.h>
#include <stdio.h>

/* Neither locks the stream. Bytes that are not UTF-8 become '?'; NaN, infinities and ext values become
 * null. */
void json_write_text(FILE *out, struct text text);
void json_write(FILE *out, const msgpack_object *value);
