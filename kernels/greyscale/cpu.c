#include "kernels/greyscale/greyscale.h"
#include "kernels/runtime/workers.h"

enum { TASK_PIXELS = 1 << 16 };

#define INLINED static inline __attribute__((always_inline))

#define DEFINE_FIXED_GREY(name, type, sum_type, lowest, highest)                                             \
    INLINED type grey_##name(const struct greyscale_plan *plan, const type *pixel)                           \
    {                                                                                                        \
        const int32_t *w = plan->fixed_weights;                                                              \
        sum_type sum = (sum_type)w[0] * pixel[0] + (sum_type)w[1] * pixel[1] + (sum_type)w[2] * pixel[2];    \
        int32_t grey = (int32_t)((sum + (1 << (GREY_WEIGHT_BITS - 1))) >> GREY_WEIGHT_BITS);                 \
        grey = grey < (lowest) ? (lowest) : grey;                                                            \
        return (type)(grey > (highest) ? (highest) : grey);                                                  \
    }

#define DEFINE_FLOAT_GREY(name, type)                                                                        \
    INLINED type grey_##name(const struct greyscale_plan *plan, const type *pixel)                           \
    {                                                                                                        \
        const double *w = plan->weights;                                                                     \
        return (type)w[0] * pixel[0] + (type)w[1] * pixel[1] + (type)w[2] * pixel[2];                        \
    }

DEFINE_FIXED_GREY(u8, uint8_t, int32_t, 0, UINT8_MAX)
DEFINE_FIXED_GREY(u16, uint16_t, int64_t, 0, UINT16_MAX)
DEFINE_FIXED_GREY(i16, int16_t, int64_t, INT16_MIN, INT16_MAX)
DEFINE_FLOAT_GREY(f32, float)
DEFINE_FLOAT_GREY(f64, double)

/* Each layout gets a loop of its own, since only constant strides vectorise. */
#define DEFINE_CONVERT(id, name, type)                                                                       \
    INLINED void loop_##name(const struct greyscale_plan *plan, const type *restrict in, type *restrict out, \
                             size_t pixels, int from, int to)                                                \
    {                                                                                                        \
        for (size_t i = 0; i < pixels; i++) {                                                                \
            out[i * to] = from < 3 ? in[i * from] : grey_##name(plan, in + i * from);                        \
            if (to == 2)                                                                                     \
                out[i * to + 1] = in[i * from + from - 1];                                                   \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    VECTORISED static void convert_##name(struct greyscale_plan plan, const void *in, void *out,             \
                                          size_t pixels)                                                     \
    {                                                                                                        \
        if (plan.channels == 1 + plan.keep_alpha)                                                            \
            memcpy(out, in, pixels *plan.channels * sizeof(type));                                           \
        else if (plan.keep_alpha)                                                                            \
            loop_##name(&plan, in, out, pixels, 4, 2);                                                       \
        else if (plan.channels == 2)                                                                         \
            loop_##name(&plan, in, out, pixels, 2, 1);                                                       \
        else if (plan.channels == 3)                                                                         \
            loop_##name(&plan, in, out, pixels, 3, 1);                                                       \
        else                                                                                                 \
            loop_##name(&plan, in, out, pixels, 4, 1);                                                       \
    }

FOR_EACH_IMAGE_DTYPE(DEFINE_CONVERT)

struct conversion {
    const struct step *step;
    const struct step_memory *memory;
};

static void convert_task(void *context, size_t task, unsigned slot)
{
    (void)slot;
    const struct conversion *conversion = context;
    const struct greyscale_plan *plan = conversion->step->plan;
    enum dtype dtype = conversion->step->x.dtype;
    size_t first = task * TASK_PIXELS, left = plan->pixels - first, offset = first * dtype_size(dtype);
    const char *in = (const char *)conversion->memory->x + offset * plan->channels;
    char *out = (char *)conversion->memory->result + offset * (1 + plan->keep_alpha);
#define CONVERT(id, name, type)                                                                              \
    if (dtype == id)                                                                                         \
        convert_##name(*plan, in, out, left < TASK_PIXELS ? left : TASK_PIXELS);
    FOR_EACH_IMAGE_DTYPE(CONVERT)
}

void greyscale_run_cpu(const struct step *step, const struct step_memory *memory, struct workers *workers)
{
    const struct greyscale_plan *plan = step->plan;
    parallel_for_part(workers, slice_part(memory->slice, 0, 1, divide_up(plan->pixels, TASK_PIXELS), 1),
                      convert_task, &(struct conversion){step, memory});
}
