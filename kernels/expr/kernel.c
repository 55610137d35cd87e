#include "kernels/expr/kernel.h"

#ifdef GPUJOB_HAVE_CUDA
#include "kernels/expr/jit/memory_cache.h"
#endif

enum {
    ACCESS_BYTES = 16,
    /* The most that a thread reads and computes, unless one element is more. */
    THREAD_BYTES = 256,
    THREAD_WEIGHT = 2048,
    /* The most code that unrolling makes. */
    UNROLLED_WEIGHT = 512,
    MAX_UNROLL = 8,
};

struct tiling expr_tiling(const struct expr *expr, unsigned stored_size, unsigned bytes_in_flight)
{
    unsigned weight = expr->weight, bytes = expr->bytes_read ? expr->bytes_read : 4;
    unsigned widest = larger(expr->widest_read ? expr->widest_read : 4, stored_size);
    struct tiling tiling = {ACCESS_BYTES / widest, 1, 0};
    while (tiling.width > 1 && tiling.width * weight > UNROLLED_WEIGHT)
        tiling.width /= 2;
    for (unsigned twice = 2 * tiling.width;
         tiling.unroll < MAX_UNROLL && twice * bytes <= bytes_in_flight && twice * weight <= UNROLLED_WEIGHT;
         twice *= 2)
        tiling.unroll *= 2;
    tiling.depth = tiling.width * tiling.unroll;
    while (2 * tiling.depth * bytes <= THREAD_BYTES && 2 * tiling.depth * weight <= THREAD_WEIGHT)
        tiling.depth *= 2;
    return tiling;
}

void expr_step_release(struct step *step)
{
    struct expr_kernel *kernel = step->plan;
#ifdef GPUJOB_HAVE_CUDA
    if (kernel->held)
        cached_kernel_release(kernel->held);
#endif
    expr_release(&kernel->expr);
}
