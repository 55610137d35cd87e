/* An expression with the GPU kernel that runs it: what the plans of map, reduce and find start with. */
#pragma once

#include "kernels/expr/expr.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The loop that a generated kernel runs: `function`(source, launch), where `launch` is a struct `parameter`.
 * Both are declared by `header`; source.cuh says what a source is. Compared by address. */
struct kernel_loop {
    const char *header, *function, *parameter;
};

/* How a thread takes its elements. */
struct tiling {
    unsigned width;  /* in one load */
    unsigned unroll; /* loads of each array in flight */
    unsigned depth;  /* in all, at most, which keeps blocks short; a multiple of width * unroll */
};

struct expr_kernel {
    struct expr expr;
    const struct kernel_loop *loop; /* NULL if the step needs no generated kernel */
    struct tiling tiling;
    struct cached_kernel *held;
};

/* All in powers of two. No access is wider than 16 bytes, a store of `stored_size` an element included. */
struct tiling expr_tiling(const struct expr *expr, unsigned stored_size, unsigned bytes_in_flight);

/* The kernel's CUDA source, from malloc, or NULL. It depends on the code, the loop, the width and the unroll,
 * and on nothing else. */
char *expr_generate(const struct expr_kernel *kernel);

/* The hooks of struct op, for a plan that starts with a struct expr_kernel. All but the first need CUDA. */
void expr_step_release(struct step *step);
bool expr_step_ready(struct step *step);
int expr_step_compile(struct step *step, struct error *err);

/* Enqueues the held kernel. `launch` points to the loop's parameter. */
int expr_launch(const struct expr_kernel *kernel, const struct step_memory *memory, const void *launch,
                uint64_t blocks, unsigned threads, struct CUstream_st *stream, struct error *err);

#ifdef __cplusplus
}
#endif
