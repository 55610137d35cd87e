// Small reductions of whole bare arrays, many to a launch and built for latency. Where the GPU has clusters,
// the blocks of one share an entry and merge through shared memory; elsewhere an entry has one block.
#include "kernels/reduce/bare.cuh"
#include "kernels/runtime/cuda_check.h"
#include "kernels/runtime/instructions.cuh"

namespace
{

constexpr unsigned CLUSTER_BLOCKS = 8, FIRST_CLUSTER_ARCH = 90, LOADS_IN_FLIGHT = 8;
// What a block folds at a time, so that positions stay within a folder's limits.
constexpr uint32_t SPAN_BYTES = EXPR_BLOCK_THREADS * LOADS_IN_FLIGHT * BARE_LOAD_BYTES;

struct Entry {
    const void *array;
    void *result;
    uint64_t *stamp;
    uint32_t length;
    struct reduction reduction;
    enum variant variant;
};

struct Batch {
    Entry entries[MAX_BATCH];
};

// Beside a large kernel, the code that reads the array is itself a slow fetch away. This overlaps the two.
PORTABLE void prefetch_share(const Entry &entry)
{
    uint32_t offset = blockIdx.x * SPAN_BYTES + threadIdx.x * (SPAN_BYTES / EXPR_BLOCK_THREADS);
    if (offset < entry.length * entry.reduction.value_size)
        prefetch_line(static_cast<const char *>(entry.array) + offset);
}

template <template <class> class Folder, class T>
PORTABLE partial fold_share(const Entry &entry)
{
    constexpr uint32_t SPAN = SPAN_BYTES / sizeof(T);
    constexpr fold FOLD = Folder<T>::FOLD;
    partial total = partial_empty(FOLD);
#pragma unroll 1
    for (uint32_t origin = blockIdx.x * SPAN; origin < entry.length; origin += gridDim.x * SPAN) {
        Folder<T> folder(entry.reduction);
        fold_span(folder, ArraySource<T, LOADS_IN_FLIGHT>{entry.array}, origin,
                  min(entry.length - origin, SPAN), threadIdx.x, EXPR_BLOCK_THREADS);
        total = partial_merge(FOLD, total, folder.total(origin));
    }
    return total;
}

PORTABLE partial fold_share(const Entry &entry)
{
    switch (entry.variant) {
#define FOLD_VARIANT(Folder, T)                                                                              \
    case VARIANT_##Folder##_##T:                                                                             \
        return fold_share<Folder, T>(entry);
        FOR_EACH_VARIANT(FOLD_VARIANT)
    }
    __builtin_unreachable();
}

// Thread 0 of the first block gets the total. Every block has arrived at the cluster's barrier once.
template <fold FOLD>
PORTABLE partial merge_in_cluster(partial own)
{
    own = merge_in_block<FOLD>(own, EXPR_BLOCK_THREADS);
#if __CUDA_ARCH__ >= 900
    __shared__ Stored<FOLD> of_blocks[CLUSTER_BLOCKS];
    __cluster_barrier_wait(); // the first block has started, so its memory exists
    if (threadIdx.x == 0)
        static_cast<Stored<FOLD> *>(__cluster_map_shared_rank(of_blocks, 0))[blockIdx.x] =
            Stored<FOLD>::of(own);
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
    if (blockIdx.x == 0 && threadIdx.x < 32)
        own = merge_in_warp<FOLD>(of_blocks[threadIdx.x & (gridDim.x - 1)].whole(), gridDim.x);
#endif
    return own;
}

template <fold FOLD>
PORTABLE void finish(const Entry &entry, partial own, uint64_t started_ns)
{
    partial total = merge_in_cluster<FOLD>(own);
    if (blockIdx.x > 0 || threadIdx.x > 0)
        return;
    partial_finish(FOLD, entry.reduction, total, entry.length, entry.result, 0);
    uint64_t took_ns = device_clock_ns() - started_ns;
    __threadfence_system();
    *static_cast<volatile uint64_t *>(entry.stamp) = 1 + took_ns;
}

__global__ void EXPR_LAUNCH_BOUNDS reduce_batch(const __grid_constant__ Batch batch)
{
    uint64_t started_ns = device_clock_ns();
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_arrive_relaxed();
#endif
    const Entry &entry = batch.entries[blockIdx.y];
    prefetch_share(entry);
    partial own = fold_share(entry);
    if (entry.reduction.fold == FOLD_INTEGER_SUM)
        finish<FOLD_INTEGER_SUM>(entry, own, started_ns);
    else if (entry.reduction.fold == FOLD_REAL_SUM)
        finish<FOLD_REAL_SUM>(entry, own, started_ns);
    else
        finish<FOLD_LEAST>(entry, own, started_ns);
}

// Asks of the code, not of the GPU, which may be running what was built for an older one.
unsigned blocks_per_entry()
{
    cudaFuncAttributes attributes = {};
    cudaFuncGetAttributes(&attributes, reduce_batch); // if this fails, so does the launch
    return unsigned(attributes.ptxVersion) >= FIRST_CLUSTER_ARCH ? CLUSTER_BLOCKS : 1;
}

} // namespace

int reduce_run_cuda_batch(const launch_item *items, size_t count, cudaStream_t stream, error *err)
{
    static const unsigned blocks = blocks_per_entry();
    Batch batch = {};
    for (size_t i = 0; i < count; i++) {
        auto *plan = static_cast<const reduce_plan *>(items[i].step->plan);
        const step_memory &memory = items[i].memory;
        batch.entries[i] = {memory.values[expr_bare_value(&plan->kernel.expr)],
                            memory.result,
                            items[i].stamp,
                            uint32_t(plan->lines.length),
                            plan->reduction,
                            variant_of(plan->reduction)};
    }
    cudaLaunchAttribute cluster = {};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {blocks, 1, 1};
    cudaLaunchConfig_t config = {dim3(blocks, count), EXPR_BLOCK_THREADS, 0, stream, &cluster, blocks > 1};
    return cuda_check(cudaLaunchKernelEx(&config, reduce_batch, batch), "launching reduce", err);
}
