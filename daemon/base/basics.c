#include "daemon/base/basics.h"

#include <uv.h>

uint64_t host_memory_bytes(void)
{
    uint64_t total = uv_get_total_memory(), allowed = uv_get_constrained_memory();
    return allowed > 0 ? MIN(total, allowed) : total;
}
