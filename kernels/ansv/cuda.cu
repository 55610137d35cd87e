#include "kernels/ansv/leftovers.cuh"
#include "kernels/ansv/tiles.cuh"
#include "kernels/ansv/transpose.cuh"
#include "kernels/runtime/cuda_check.h"

namespace
{

// Few tiles get several warps each for their leftovers, to fill the device.
constexpr unsigned WARPS_WANTED = 8192;

// One side of a step, on contiguous lines.
struct Side {
    const struct step &step;
    const ansv_plan &plan;
    const void *x;
    char *result, *scratch;
    bool mirrored;
    Phase phase; // the first of its two
    cudaStream_t stream;

    Answer answer() const
    {
        uint64_t length = plan.lines.length;
        if (plan.result == ANSV_DISTANCE)
            return {0, 1, 0, 0};
        return mirrored ? Answer{-1, 1, length - 1, length} : Answer{1, -1, 0, UINT64_MAX};
    }

    template <class Element>
    Element flip() const
    {
        if constexpr (std::is_floating_point_v<Element>) {
            return plan.greater ? -1 : 1;
        } else {
            Element sign_bit = Element(dtype_is_signed(step.x.dtype)) << (8 * sizeof(Element) - 1);
            return plan.greater ? ~sign_bit : sign_bit;
        }
    }

    template <class Element>
    Search<Element> describe() const
    {
        Search<Element> search = {};
        search.x = static_cast<const Element *>(x);
        search.count = array_count(&step.x);
        search.length = plan.lines.length;
        search.tiles = plan.tiles;
        search.mirrored = mirrored;
        uint64_t leading_padding = mirrored ? plan.tiles * search.TILE - search.count : 0;
        search.first_room = (search.length - leading_padding % search.length) % search.length;
        search.flip = flip<Element>();
        search.result = result;
        search.values = plan.result == ANSV_VALUE;
        search.narrow = step.result.dtype == DTYPE_I32;
        search.answer = answer();
        search.tree = reinterpret_cast<Element *>(scratch + plan.tree_at);
        search.tail_minima = reinterpret_cast<Element *>(scratch + plan.tail_minima_at);
        search.leftovers = reinterpret_cast<uint16_t *>(scratch + plan.leftovers_at);
        return search;
    }

    template <class Element>
    void run_as() const
    {
        Search<Element> search = describe<Element>();
        auto first_pass = plan.or_equal ? solve_tiles<Element, true> : solve_tiles<Element, false>;
        auto second_pass = plan.or_equal ? solve_leftovers<Element, true> : solve_leftovers<Element, false>;
        part blocks = phase.part_of(search.tiles);
        search.first_block = blocks.first;
        if (blocks.count > 0)
            first_pass<<<blocks.count, search.CHUNKS, 0, stream>>>(search);
        if (search.tiles == 1)
            return;
        unsigned searched = search.tiles - 1; // the last tile is before no other
        bool has_minima = slice_ends_phase(phase.slice, phase.index, phase.count);
        for (uint64_t span = 1; has_minima && 2 * span <= searched; span *= TREE_THREADS)
            build_tree<<<divide_up(searched / span, TREE_THREADS), TREE_THREADS, 0, stream>>>(search.tree,
                                                                                              searched, span);
        blocks = phase.next().part_of(divide_up(searched, LEFTOVER_WARPS));
        search.first_block = blocks.first;
        dim3 grid(blocks.count);
        while (grid.y < search.TILE / WARP_ELEMENTS && 2 * grid.y * searched <= WARPS_WANTED)
            grid.y *= 2;
        if (blocks.count > 0)
            second_pass<<<grid, LEFTOVER_WARPS * WARP, 0, stream>>>(search);
    }

    void run() const
    {
        enum dtype dtype = step.x.dtype;
        if (dtype == DTYPE_F32)
            run_as<float>();
        else if (dtype == DTYPE_F64)
            run_as<double>();
        else if (dtype_size(dtype) == 1)
            run_as<uint8_t>();
        else if (dtype_size(dtype) == 2)
            run_as<uint16_t>();
        else if (dtype_size(dtype) == 4)
            run_as<uint32_t>();
        else
            run_as<uint64_t>();
    }
};

} // namespace

int ansv_run_cuda(const struct step *step, const struct step_memory *memory, cudaStream_t stream,
                  struct error *err)
{
    const ansv_plan &plan = *static_cast<const ansv_plan *>(step->plan);
    const struct lines &lines = plan.lines;
    const void *x = memory->x;
    char *result = static_cast<char *>(memory->result), *scratch = static_cast<char *>(memory->scratch);
    bool strided = lines.inner > 1;
    unsigned sides = plan.side == ANSV_BOTH ? 2 : 1;
    Phase phase = {memory->slice, 0, 2 * (sides + strided)};
    if (strided) {
        transpose(x, scratch + plan.x_at, step->x.dtype, {lines.outer, lines.length, lines.inner}, phase,
                  stream);
        phase = phase.next();
        x = scratch + plan.x_at;
        result = scratch + plan.result_at;
    }

    for (unsigned i = 0; i < sides; i++, phase = phase.next().next()) {
        char *half = result + i * (array_bytes(&step->result) / 2);
        Side{*step, plan, x, half, scratch, i == 1 || plan.side == ANSV_RIGHT, phase, stream}.run();
    }

    if (strided)
        transpose(result, memory->result, step->result.dtype,
                  {sides * lines.outer, lines.inner, lines.length}, phase, stream);
    return cuda_check(cudaGetLastError(), "launching ansv", err);
}
