/* NVRTC, loaded on first need, behind the disk cache. Needs no GPU; any thread may call, and will block. */
#pragma once

#include "kernels/expr/disk_cache.h"
#include "protocol/error.h"

/* Gives what a GPU of `arch` (such as 90) can load: machine code, or PTX if NVRTC is older than the GPU. */
int jit_compile(const char *source, int arch, struct image *image, struct error *err);
