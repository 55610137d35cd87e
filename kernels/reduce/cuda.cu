// Runs the passes of a reduction: the first over the values, and the others over partials.
#include "kernels/reduce/bare.cuh"
#include "kernels/runtime/cuda_check.h"

namespace
{

template <fold KIND>
struct Merging {
    template <class>
    struct Folder {
        static constexpr fold FOLD = KIND;
        partial merged = partial_empty(KIND);

        PORTABLE explicit Folder(reduction)
        {
        }

        PORTABLE void add(partial value, uint32_t)
        {
            merged = partial_merge(KIND, merged, value);
        }

        PORTABLE partial total(uint64_t) const
        {
            return merged;
        }
    };
};

template <template <class> class Folder, class Source>
__global__ void EXPR_LAUNCH_BOUNDS reduce_rows(const void *array, const __grid_constant__ reduce_pass pass)
{
    fold_rows<Folder>(Source{array}, pass);
}

template <template <class> class Folder, class Source>
__global__ void EXPR_LAUNCH_BOUNDS reduce_columns(const void *array, const __grid_constant__ reduce_pass pass)
{
    fold_columns<Folder>(Source{array}, pass);
}

struct Kernels {
    void (*rows)(const void *, reduce_pass), (*columns)(const void *, reduce_pass);
    unsigned width;
};

template <template <class> class Folder, class Source>
constexpr Kernels KERNELS = {reduce_rows<Folder, Source>, reduce_columns<Folder, Source>, Source::WIDTH};

using Partials = ArraySource<partial, PARTIALS_UNROLL>;
const Kernels by_fold[] = {
    KERNELS<Merging<FOLD_INTEGER_SUM>::Folder, Partials>,
    KERNELS<Merging<FOLD_REAL_SUM>::Folder, Partials>,
    KERNELS<Merging<FOLD_LEAST>::Folder, Partials>,
};

#define VARIANT_KERNELS(Folder, T) KERNELS<Folder, ArraySource<T>>,
const Kernels by_variant[] = {FOR_EACH_VARIANT(VARIANT_KERNELS)};

uint64_t blocks_of(const reduce_pass &pass)
{
    return uint64_t(pass.groups) * pass.splits;
}

int launch(const Kernels &kernels, const void *array, reduce_pass pass, cudaStream_t stream, error *err)
{
    auto kernel = reduce_by_rows(pass.length, pass.inner, kernels.width) ? kernels.rows : kernels.columns;
    void *arguments[] = {&array, &pass};
    return cuda_check(cudaLaunchKernel((const void *)kernel, blocks_of(pass), pass.lanes * pass.block_lines,
                                       arguments, 0, stream),
                      "launching reduce", err);
}

} // namespace

int reduce_run_cuda(const step *step, const step_memory *memory, cudaStream_t stream, error *err)
{
    auto *plan = static_cast<const reduce_plan *>(step->plan);
    int bare = expr_bare_value(&plan->kernel.expr);
    reduce_pass pass = reduce_first_pass(plan);
    pass.output = pass.splits > 1 ? memory->scratch : memory->result;
    int failed =
        bare >= 0 ? launch(by_variant[variant_of(plan->reduction)], memory->values[bare], pass, stream, err)
                  : expr_launch(&plan->kernel, memory, &pass, blocks_of(pass), pass.lanes * pass.block_lines,
                                stream, err);
    while (!failed && pass.splits > 1) {
        char *partials = static_cast<char *>(pass.output), *unused = partials + reduce_pass_bytes(&pass);
        pass = reduce_next_pass(&pass);
        pass.output = pass.splits > 1 ? unused : memory->result;
        failed = launch(by_fold[plan->reduction.fold], partials, pass, stream, err);
    }
    return failed;
}
