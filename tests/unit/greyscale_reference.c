#include "tests/unit/greyscale_reference.h"

#include <math.h>

double greyscale_reference_float(const double weights[3], const double rgb[3])
{
    return weights[0] * rgb[0] + weights[1] * rgb[1] + weights[2] * rgb[2];
}

double greyscale_reference_integer(const double weights[3], const double rgb[3], double lowest,
                                   double highest)
{
    double red = rint(32768 * weights[0]), green = rint(32768 * weights[1]);
    double blue = rint(32768 * (weights[0] + weights[1] + weights[2])) - red - green;
    double grey = floor((red * rgb[0] + green * rgb[1] + blue * rgb[2] + 16384) / 32768);
    return fmin(fmax(grey, lowest), highest);
}
