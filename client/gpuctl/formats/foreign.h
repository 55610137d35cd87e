/* Formats that are known, so as to be refused by name. */
#pragma once

#include "client/gpuctl/formats/codec.h"

/* These return what follows "the file is", with advice; or NULL. */
const char *foreign_by_content(const uint8_t *data, size_t size);

/* For the formats that may lack a signature. */
const char *foreign_by_extension(const char *extension);
