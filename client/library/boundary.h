// Where the caller's values become the library's, and the library's errors the caller's.
#pragma once

#include <plait/plait.h>

#include "core/array.h"

// Fills the caller's error, which may be NULL, and returns the code.
plait_code error_export(const Error *error, plait_error *exported);

// Refuses a NULL that the caller gave for `what`.
static inline bool check_given(const void *pointer, const char *what, Error *error) {
    return pointer || FAIL(error, ERROR_INVALID, "the %s is NULL", what);
}

// Refuses a count and a pointer that make no list.
MUST_CHECK bool check_list(int64_t count, const void *items, const char *what, Error *error);

// Refuses options of a later version.
MUST_CHECK bool check_reserved(const uint64_t *reserved, size_t bytes, Error *error);

MUST_CHECK bool type_import(plait_dtype dtype, int rank, const int64_t *shape, TensorType *type,
                            Error *error);
MUST_CHECK bool array_import(const plait_array *given, Array *array, Error *error);
