// The schemes of quantization: how a float becomes a code of a few bits, and the code a value again.
//
// A row of floats is cut into blocks, of which the last may be short. Each block has an f32 scale and, in an
// asymmetric scheme, an f32 zero point, which is a whole number. The value of a code is
//
//     (code - zero point) * scale      with a zero point of 0 in a symmetric scheme
//     code ? scale : -scale            in the binary scheme
//
// Codes of 8 or 16 bits are elements of the scheme's dtype. Narrower ones are packed into u8 along the row,
// from the low bits up and without regard to blocks; signed ones are in two's complement.
#pragma once

#include "core/dtype.h"
#include "core/numbers.h"

typedef enum {
    SCHEME_NONE,
    SCHEME_INT8,
    SCHEME_INT8_ASYM,
    SCHEME_UINT8,
    SCHEME_INT4,
    SCHEME_UINT4,
    SCHEME_INT16,
    SCHEME_UINT16,
    SCHEME_BINARY,
    SCHEME_COUNT,
} Scheme;

typedef struct {
    int bits;
    DType dtype; // of the elements that hold the codes
    int lowest;  // of the codes that quantizing makes; they are signed if it is negative
    int highest;
    bool is_asymmetric;
} SchemeTraits;

// By scheme, and then NULL.
extern const char *const scheme_names[SCHEME_COUNT + 1];

// Whether a number from outside names a scheme. Every other function here needs one that does.
bool scheme_is_valid(int64_t number);

// SCHEME_NONE if there is no such scheme.
Scheme scheme_from_name(const char *name);

const SchemeTraits *scheme_traits(Scheme scheme);

// How many codes share an element.
static inline int64_t scheme_packing(const SchemeTraits *traits) {
    return traits->bits < 8 ? 8 / traits->bits : 1;
}

// How many elements hold that many codes.
static inline int64_t scheme_elements(const SchemeTraits *traits, int64_t codes) {
    return divide_up(codes, scheme_packing(traits));
}
