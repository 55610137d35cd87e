/* The headers that generated source includes, which the build copies into the program. */
#pragma once

extern const int jit_header_count;
extern const char *const jit_header_names[], *const jit_header_texts[];
