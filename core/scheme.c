#include "core/scheme.h"

#include <string.h>

const char *const scheme_names[SCHEME_COUNT + 1] = {
    [SCHEME_NONE] = "none",   [SCHEME_INT8] = "int8",     [SCHEME_INT8_ASYM] = "int8_asym",
    [SCHEME_UINT8] = "uint8", [SCHEME_INT4] = "int4",     [SCHEME_UINT4] = "uint4",
    [SCHEME_INT16] = "int16", [SCHEME_UINT16] = "uint16", [SCHEME_BINARY] = "binary",
};

static const SchemeTraits schemes[SCHEME_COUNT] = {
    [SCHEME_INT8] = {8, DTYPE_I8, -127, 127},
    [SCHEME_INT8_ASYM] = {8, DTYPE_I8, -128, 127, .is_asymmetric = true},
    [SCHEME_UINT8] = {8, DTYPE_U8, 0, 255, .is_asymmetric = true},
    [SCHEME_INT4] = {4, DTYPE_U8, -7, 7},
    [SCHEME_UINT4] = {4, DTYPE_U8, 0, 15, .is_asymmetric = true},
    [SCHEME_INT16] = {16, DTYPE_I16, -32767, 32767},
    [SCHEME_UINT16] = {16, DTYPE_U16, 0, 65535, .is_asymmetric = true},
    [SCHEME_BINARY] = {1, DTYPE_U8, 0, 1},
};

bool scheme_is_valid(int64_t number) {
    return number > SCHEME_NONE && number < SCHEME_COUNT;
}

Scheme scheme_from_name(const char *name) {
    for (int scheme = SCHEME_NONE + 1; scheme < SCHEME_COUNT; scheme++) {
        if (strcmp(name, scheme_names[scheme]) == 0)
            return (Scheme)scheme;
    }
    return SCHEME_NONE;
}

const SchemeTraits *scheme_traits(Scheme scheme) {
    return &schemes[scheme];
}
