#include "tests/conformance/element.h"

#include <math.h>
#include <string.h>

typedef struct {
    int fraction_bits;
    int bias;
} Format;

static const Format formats[] = {
    [DTYPE_F64] = {52, 1023}, [DTYPE_F32] = {23, 127}, [DTYPE_F16] = {10, 15}, [DTYPE_BF16] = {7, 127}};

uint64_t element_bits(DType dtype, const void *element) {
    uint64_t bits = 0;
    memcpy(&bits, element, (size_t)dtype_size(dtype));
    return bits;
}

void element_set_bits(DType dtype, void *element, uint64_t bits) {
    memcpy(element, &bits, (size_t)dtype_size(dtype));
}

uint64_t element_integer(DType dtype, const void *element) {
    uint64_t bits = element_bits(dtype, element);
    if (dtype == DTYPE_BOOL)
        return bits != 0;
    uint64_t sign = dtype_is_signed(dtype) ? (uint64_t)1 << (8 * dtype_size(dtype) - 1) : 0;
    return (bits ^ sign) - sign;
}

static double decode_half(Format format, int bits) {
    int unit = 1 << format.fraction_bits;
    int exponent = (bits & 0x7fff) / unit;
    int fraction = bits % unit;
    double magnitude = fraction ? NAN : INFINITY;
    if (exponent == 0)
        magnitude = ldexp(fraction, 1 - format.bias - format.fraction_bits);
    else if (exponent <= 2 * format.bias)
        magnitude = ldexp(unit + fraction, exponent - format.bias - format.fraction_bits);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static double half_value(DType dtype, const void *element) {
    static float tables[2][1 << 16];
    float *table = tables[dtype == DTYPE_BF16];
    if (table[1] == 0) {
        for (int bits = 0; bits < 1 << 16; bits++)
            table[bits] = (float)decode_half(formats[dtype], bits);
    }
    return table[*(const uint16_t *)element];
}

// The value is one that the format has.
static uint16_t encode_half(Format format, double value) {
    int unit = 1 << format.fraction_bits;
    int bits = (2 * format.bias + 1) * unit + (isnan(value) ? unit / 2 : 0);
    if (isfinite(value)) {
        int exponent = value == 0 || ilogb(value) < 1 - format.bias ? 1 - format.bias : ilogb(value);
        bits = (exponent + format.bias - 1) * unit + (int)ldexp(fabs(value), format.fraction_bits - exponent);
    }
    return (uint16_t)(signbit(value) ? bits | 0x8000 : bits);
}

double element_value(DType dtype, const void *element) {
    if (dtype == DTYPE_F64)
        return *(const double *)element;
    if (dtype == DTYPE_F32)
        return *(const float *)element;
    if (dtype == DTYPE_F16 || dtype == DTYPE_BF16)
        return half_value(dtype, element);
    uint64_t integer = element_integer(dtype, element);
    return dtype_is_signed(dtype) ? (double)(int64_t)integer : (double)integer;
}

void element_set_value(DType dtype, void *element, double value) {
    if (dtype == DTYPE_F64)
        *(double *)element = value;
    else if (dtype == DTYPE_F32)
        *(float *)element = (float)value;
    else if (dtype_is_float(dtype))
        *(uint16_t *)element = encode_half(formats[dtype], float_round(dtype, value));
    else
        element_set_bits(dtype, element, (uint64_t)(int64_t)value);
}

double float_round(DType dtype, double value) {
    if (dtype == DTYPE_F64 || value == 0 || !isfinite(value))
        return value;
    if (dtype == DTYPE_F32)
        return (float)value;
    Format format = formats[dtype];
    int exponent = ilogb(value) < 1 - format.bias ? 1 - format.bias : ilogb(value);
    double spacing = ldexp(1, exponent - format.fraction_bits);
    double rounded = rint(value / spacing) * spacing;
    return fabs(rounded) >= ldexp(2, format.bias) ? copysign(INFINITY, value) : rounded;
}

double float_roundoff(DType dtype) {
    return ldexp(0.5, -formats[dtype].fraction_bits);
}
