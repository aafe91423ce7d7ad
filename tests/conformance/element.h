// Single elements of any dtype. Halves are converted from their definition, not by the code under test.
#pragma once

#include "core/dtype.h"

// The element's bytes, zero-extended.
uint64_t element_bits(DType dtype, const void *element);
void element_set_bits(DType dtype, void *element, uint64_t bits);

// An integer extended to 64 bits by its sign, or a bool as 0 or 1.
uint64_t element_integer(DType dtype, const void *element);

double element_value(DType dtype, const void *element);

// Floats are rounded, integers must be in range.
void element_set_value(DType dtype, void *element, double value);

// The nearest value of a float dtype, with ties to even.
double float_round(DType dtype, double value);

// The largest relative error of one rounding to a float dtype.
double float_roundoff(DType dtype);
