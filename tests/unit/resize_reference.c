#include "tests/unit/resize_reference.h"

#include <math.h>
#include <stdlib.h>

static double lobe(double x)
{
    return x == 0 ? 1 : sin(x * M_PI) / (x * M_PI);
}

static double filter_at(const char *filter, double x)
{
    double d = fabs(x);
    if (strcmp(filter, "box") == 0)
        return -0.5 < x && x <= 0.5;
    if (strcmp(filter, "bilinear") == 0)
        return fmax(0, 1 - d);
    if (strcmp(filter, "lanczos") == 0)
        return d < 3 ? lobe(x) * lobe(x / 3) : 0;
    return d < 1 ? (1.5 * d - 2.5) * d * d + 1 : d < 2 ? (((d - 5) * d + 8) * d - 4) / -2 : 0;
}

/* Fills the weights of inputs `*first` up to the one returned. */
static int weigh(double *weights, int *first, const char *filter, double centre, double scale, int inputs)
{
    double wide = fmax(1, scale), total = 0;
    double reach = wide * (strcmp(filter, "box") == 0        ? 0.5
                           : strcmp(filter, "bilinear") == 0 ? 1
                           : strcmp(filter, "bicubic") == 0  ? 2
                                                             : 3);
    int end = (int)fmin(inputs, centre + reach + 0.5);
    *first = (int)fmax(0, centre - reach + 0.5);
    for (int i = *first; i < end; i++)
        total += weights[i] = filter_at(filter, (i - centre + 0.5) * (1 / wide));
    for (int i = *first; i < end && total != 0; i++)
        weights[i] /= total;
    return end;
}

/* Along axis 1 or 2. Frees `x`. */
static struct array resample(struct array x, int axis, const struct resizing *how, bool as_u8)
{
    int inputs = (int)x.type.shape[axis], outputs = axis == 1 ? how->height : how->width;
    struct array_type type = x.type;
    type.shape[axis] = outputs;
    struct array result = array_new(DTYPE_F64, 4, type.shape);
    uint64_t inner = type.shape[3] * (axis == 1 ? type.shape[2] : 1),
             outer = array_count(&type) / outputs / inner;
    float low = how->box[2 - axis], length = how->box[4 - axis] - low;
    double scale = (double)length / outputs, walked = low + scale / 2,
           *weights = calloc(inputs, sizeof(double));
    for (int o = 0; o < outputs; o++) {
        int first = (int)walked, end = first + 1;
        walked += scale;
        if (strcmp(how->filter, "nearest") == 0)
            weights[first] = 1;
        else
            end = weigh(weights, &first, how->filter, low + (o + 0.5) * scale, scale, inputs);
        for (int i = first; i < end && as_u8; i++)
            weights[i] = round(weights[i] * 0x1p22) / 0x1p22;
        for (uint64_t line = 0; line < outer * inner; line++) {
            const double *from = (double *)x.data + line / inner * inputs * inner + line % inner;
            double sum = 0;
            for (int i = first; i < end; i++)
                sum += weights[i] * from[i * inner];
            ((double *)result.data)[(line / inner * outputs + o) * inner + line % inner] =
                as_u8 ? fmin(255, fmax(0, floor(sum + 0.5))) : sum;
        }
    }
    free(weights);
    array_free(&x);
    return result;
}

struct array resize_reference(const struct array *x, const struct resizing *how)
{
    const uint64_t *shape = x->type.shape, channels = shape[3];
    bool as_u8 = x->type.dtype == DTYPE_U8;
    bool same = (uint64_t)how->width == shape[2] && (uint64_t)how->height == shape[1] && how->box[0] == 0 &&
                how->box[1] == 0 && how->box[2] == (float)shape[2] && how->box[3] == (float)shape[1];
    bool weighted = how->weighted && channels % 2 == 0 && !same && strcmp(how->filter, "nearest") != 0;

    struct array wide = array_new(DTYPE_F64, 4, shape);
    for (uint64_t i = 0; i < array_count(&x->type); i++) {
        double value = (double)array_get(x, i);
        if (weighted && i % channels != channels - 1) {
            value *= (double)array_get(x, i | (channels - 1));
            value = as_u8 ? round(value / 255) : value;
        }
        ((double *)wide.data)[i] = value;
    }
    struct array result = resample(resample(wide, 2, how, as_u8), 1, how, as_u8);
    double *values = result.data;
    for (uint64_t i = 0; weighted && i < array_count(&result.type); i++) {
        double alpha = values[i | (channels - 1)];
        if (i % channels == channels - 1)
            continue;
        if (!as_u8)
            values[i] = alpha > 0 ? values[i] / alpha : 0;
        else if (alpha > 0)
            values[i] = fmin(255, floor(255 * values[i] / alpha));
    }
    return result;
}
