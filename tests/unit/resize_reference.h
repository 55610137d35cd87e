/* resize, written out plainly. */
#pragma once

#include "tests/unit/harness.h"

struct resizing {
    int width, height;
    const char *filter;
    float box[4];
    bool weighted;
};

/* Of `x`, which is [N,H,W,C]. The result is f64, and neither rounded nor clamped unless x is u8. */
struct array resize_reference(const struct array *x, const struct resizing *how);
