/* Greyscale as its definition reads, in f64. It shares nothing with the back ends. */
#pragma once

/* The grey of one red, green and blue in an integer dtype that runs from `lowest` to `highest`. */
double greyscale_reference_integer(const double weights[3], const double rgb[3], double lowest,
                                   double highest);
double greyscale_reference_float(const double weights[3], const double rgb[3]);
