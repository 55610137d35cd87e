/* Which inputs along one axis make each output, and with what weights. A u8 result is Pillow's only if every
 * operation here rounds as it is written, on both back ends. */
#pragma once

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define ON_BOTH static inline __host__ __device__
#else
#define ON_BOTH static inline
#endif

enum resize_filter { FILTER_BICUBIC, FILTER_BILINEAR, FILTER_LANCZOS, FILTER_BOX, FILTER_NEAREST };

enum { WEIGHT_BITS = 22, HALF_WEIGHT = 1 << (WEIGHT_BITS - 1) };

struct resize_axis {
    double start, scale; /* the box's edge, and the inputs for each output */
    int32_t inputs, outputs;
    int32_t most_taps;
    enum resize_filter filter;
};

/* The inputs of one output. */
struct taps {
    int32_t first, count;
};

/* A product that is never fused with a sum. */
ON_BOTH double times(double a, double b)
{
#ifdef __CUDA_ARCH__
    return __dmul_rn(a, b);
#else
    return a * b;
#endif
}

ON_BOTH double axis_widening(const struct resize_axis *axis)
{
    return axis->scale > 1 ? axis->scale : 1;
}

/* How far the filter reaches on each side, in inputs. */
ON_BOTH double axis_reach(const struct resize_axis *axis)
{
    double lobes = axis->filter == FILTER_LANCZOS    ? 3
                   : axis->filter == FILTER_BICUBIC  ? 2
                   : axis->filter == FILTER_BILINEAR ? 1
                                                     : 0.5;
    return times(lobes, axis_widening(axis));
}

ON_BOTH double axis_centre(const struct resize_axis *axis, int32_t output)
{
    return axis->start + times(output + 0.5, axis->scale);
}

ON_BOTH int32_t clamped(int32_t value, int32_t least, int32_t most)
{
    return value < least ? least : value > most ? most : value;
}

/* Neither end of the taps moves back as `output` grows. */
ON_BOTH struct taps axis_taps(const struct resize_axis *axis, int32_t output)
{
    double centre = axis_centre(axis, output), reach = axis_reach(axis);
    int32_t first = clamped((int32_t)(centre - reach + 0.5), 0, axis->inputs - 1);
    struct taps taps = {first, clamped((int32_t)(centre + reach + 0.5), first, axis->inputs) - first};
    return taps;
}

ON_BOTH double sinc(double x)
{
    double angle = times(x, M_PI);
    return x == 0 ? 1 : sin(angle) / angle;
}

/* Before it is divided by the total of its output's weights, which is added up in order. */
ON_BOTH double axis_weight(const struct resize_axis *axis, int32_t output, int32_t input)
{
    double x = times(input - axis_centre(axis, output) + 0.5, 1 / axis_widening(axis)), far = fabs(x);
    switch (axis->filter) {
    case FILTER_BICUBIC:
        if (far < 1)
            return times(times(times(1.5, far) - 2.5, far), far) + 1;
        return far < 2 ? times(times(times(far - 5, far) + 8, far) - 4, -0.5) : 0;
    case FILTER_BILINEAR:
        return far < 1 ? 1 - far : 0;
    case FILTER_LANCZOS:
        return x >= -3 && x < 3 ? times(sinc(x), sinc(x / 3)) : 0;
    default:
        return x > -0.5 && x <= 0.5;
    }
}

ON_BOTH double weight_share(double weight, double total)
{
    return total != 0 ? weight / total : weight;
}

ON_BOTH int32_t weight_fixed(double share)
{
    return (int32_t)(times(share, 1 << WEIGHT_BITS) + (share < 0 ? -0.5 : 0.5));
}

/* Pillow adds the scale to a position once for each output, and the roundings show. Between two powers of two
 * every such sum, but perhaps the first, gains the same, so most of them can be made at once. */
ON_BOTH double axis_walk(const struct resize_axis *axis, int32_t output)
{
    double at = axis_centre(axis, 0);
    for (double left = output; left > 0;) {
        int exponent;
        frexp(at, &exponent);
        double next = at + axis->scale, gain = next - at;
        double sums = fmin(left, floor((ldexp(1.0, exponent) - at) / gain) - 1);
        if (sums < 2 || next + axis->scale - next != gain)
            at = next, left--;
        else
            at += times(sums, gain), left -= sums;
    }
    return at;
}

ON_BOTH int32_t axis_nearest(const struct resize_axis *axis, double at)
{
    return clamped((int32_t)at, 0, axis->inputs - 1);
}

/* colour * alpha / 255, to nearest. */
ON_BOTH uint32_t u8_weighted(uint32_t colour, uint32_t alpha)
{
    return (colour * alpha + 127) / 255;
}

ON_BOTH uint32_t u8_unweighted(uint32_t colour, uint32_t alpha)
{
    return alpha == 0 ? colour : colour >= alpha ? 255 : 255 * colour / alpha;
}
