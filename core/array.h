// Arrays in host memory, and strided copies between them.
#pragma once

#include "core/layout.h"

// Borrows its data, which need not be aligned.
typedef struct {
    DType dtype;
    Layout layout;
    void *data;
    bool swapped;              // the bytes of each element are in the other order than this machine's
    Quantization quantization; // if it is a packed tensor
} Array;

Array array_dense(DType dtype, const Shape *shape, void *data);
TensorType array_type(const Array *array);
Array array_part(const Array *array, const Box *part);

// The address of the first element.
void *array_start(const Array *array);

// Copies between arrays of one shape and dtype that do not overlap.
void array_copy(const Array *target, const Array *source);
