#include "kernels/runtime/cuda_check.h"
#include "kernels/scan/contiguous.cuh"
#include "kernels/scan/functions.cuh"
#include "kernels/scan/strided.cuh"

namespace
{

struct Launch {
    const scan_plan &plan;
    const step_memory &memory;
    Chain chain;
    unsigned blocks;
    cudaStream_t stream;

    template <class Fn>
    void run(Fn fn) const
    {
        const struct lines &lines = plan.lines;
        auto x = static_cast<const typename Fn::In *>(memory.x);
        auto result = static_cast<typename Fn::Out *>(memory.result);
        if (plan.kernel == SCAN_CONTIGUOUS)
            scan_contiguous<<<blocks, SCAN_THREADS, 0, stream>>>(fn, x, result, lines.outer * lines.length,
                                                                 lines.length, plan.exclusive, chain);
        else if (plan.kernel == SCAN_STRIDED)
            scan_strided<<<blocks, SCAN_THREADS, 0, stream>>>(fn, x, result, plan, chain);
        else
            scan_short<<<blocks, SCAN_THREADS, 0, stream>>>(fn, x, result, lines, plan.exclusive,
                                                            chain.first_block);
    }

    template <class Bits>
    void run_integers(bool is_signed) const
    {
        Bits sign_bit = Bits(is_signed) << (8 * sizeof(Bits) - 1);
        if (plan.fn == SCAN_SUM)
            run(IntegerSum<Bits>{sign_bit});
        else
            run(IntegerExtreme<Bits>{Bits(plan.fn == SCAN_MAX ? ~sign_bit : sign_bit)});
    }

    template <class Real>
    void run_floats() const
    {
        if (plan.fn == SCAN_SUM)
            run(FloatSum<Real>{});
        else
            run(FloatExtreme<Real>{Real(plan.fn == SCAN_MAX ? -1 : 1)});
    }
};

} // namespace

int scan_run_cuda(const struct step *step, const struct step_memory *memory, cudaStream_t stream,
                  struct error *err)
{
    const scan_plan &plan = *static_cast<const scan_plan *>(step->plan);
    uint64_t all_blocks = plan.kernel == SCAN_SHORT
                              ? divide_up(plan.lines.outer * plan.lines.inner, SCAN_THREADS)
                              : plan.bands * plan.strips;
    part blocks = slice_part(memory->slice, 0, 1, all_blocks, 1);
    if (blocks.count == 0)
        return 0;
    Launch launch = {
        plan, *memory, {nullptr, nullptr, unsigned(blocks.first)}, unsigned(blocks.count), stream};
    if (step->scratch_bytes > 0) {
        char *scratch = static_cast<char *>(memory->scratch);
        launch.chain.tickets = reinterpret_cast<unsigned *>(scratch);
        launch.chain.links = reinterpret_cast<ulonglong2 *>(scratch + DEVICE_ALIGNMENT);
        if (blocks.first == 0 &&
            cuda_check(cudaMemsetAsync(scratch, 0, step->scratch_bytes, stream), "launching scan", err))
            return err->code;
    }

    enum dtype dtype = step->x.dtype;
    if (dtype == DTYPE_F32)
        launch.run_floats<float>();
    else if (dtype == DTYPE_F64)
        launch.run_floats<double>();
    else if (dtype_size(dtype) == 1)
        launch.run_integers<uint8_t>(dtype_is_signed(dtype));
    else if (dtype_size(dtype) == 2)
        launch.run_integers<uint16_t>(dtype_is_signed(dtype));
    else if (dtype_size(dtype) == 4)
        launch.run_integers<uint32_t>(dtype_is_signed(dtype));
    else
        launch.run_integers<uint64_t>(dtype_is_signed(dtype));
    return cuda_check(cudaGetLastError(), "launching scan", err);
}
