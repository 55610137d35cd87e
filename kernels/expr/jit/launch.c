/* What a step does with its generated kernel. */
#include "kernels/expr/jit/driver.h"
#include "kernels/expr/jit/memory_cache.h"
#include "kernels/runtime/cuda_check.h"

bool expr_step_ready(struct step *step)
{
    struct expr_kernel *kernel = step->plan;
    if (!kernel->key || !kernel->key->loop)
        return true;
    if (!kernel->held)
        kernel->held = cached_kernel_find(kernel->key);
    return kernel->held;
}

int expr_step_compile(struct step *step, struct error *err)
{
    struct expr_kernel *kernel = step->plan;
    if (expr_step_ready(step))
        return 0;
    kernel->held = cached_kernel_make(kernel->key, err);
    return kernel->held ? 0 : (int)err->code;
}

int expr_launch(const struct expr_kernel *kernel, const struct step_memory *memory, const void *launch,
                uint64_t blocks, unsigned threads, struct CUstream_st *stream, struct error *err)
{
    if (blocks > INT32_MAX)
        return error_set(err, ERR_TOO_LARGE, "the array needs more blocks than one launch has; split it");
    uint64_t words[MAX_WORDS];
    for (unsigned i = 0; i < kernel->key->word_count; i++)
        words[i] = i < kernel->array_count ? (uintptr_t)memory->values[kernel->words[i]] : kernel->words[i];
    void *parameters[] = {words, (void *)launch};
    CUresult status = driver_get()->LaunchKernel(cached_kernel_function(kernel->held), (unsigned)blocks, 1, 1,
                                                 threads, 1, 1, 0, stream, parameters, NULL);
    return cuda_check((cudaError_t)status, "launching an expression's kernel", err);
}
