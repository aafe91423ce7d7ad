#include "core/array.h"

#include <string.h>

#include "core/numbers.h"

// A transposing copy goes through columns this wide, so that the source lines in use stay in cache.
enum {
    STRIP_ELEMENTS = 32
};

Array array_dense(DType dtype, const Shape *shape, void *data) {
    return (Array){.dtype = dtype, .layout = layout_dense(shape), .data = data};
}

TensorType array_type(const Array *array) {
    return (TensorType){array->dtype, array->layout.shape, array->quantization};
}

Array array_part(const Array *array, const Box *part) {
    Box whole = box_whole(&array->layout.shape);
    Array result = *array;
    result.layout = layout_part(&array->layout, &whole, part);
    return result;
}

void *array_start(const Array *array) {
    return (char *)array->data + array->layout.offset * dtype_size(array->dtype);
}

// Inlined for each size, so that memcpy becomes one move. Steps are in bytes.
static inline void copy_spaced(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                               size_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

static void copy_run(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                     int64_t size, bool swap) {
    if (swap) {
        for (int64_t byte = 0; byte < size; byte++)
            copy_spaced(to + byte, to_step, from + size - 1 - byte, from_step, count, 1);
    } else if (to_step == size && from_step == size) {
        memcpy(to, from, (size_t)(count * size));
    } else if (size == 8) {
        copy_spaced(to, to_step, from, from_step, count, 8);
    } else if (size == 4) {
        copy_spaced(to, to_step, from, from_step, count, 4);
    } else if (size == 2) {
        copy_spaced(to, to_step, from, from_step, count, 2);
    } else {
        copy_spaced(to, to_step, from, from_step, count, 1);
    }
}

// Copies the last two axes, from the given addresses.
static void copy_plane(char *to, const Layout *target, const char *from, const Layout *source, int64_t size,
                       bool swap) {
    int row = target->shape.rank - 2;
    int column = row + 1;
    int64_t columns = target->shape.dims[column];
    bool straight = source->strides[column] == 1 && target->strides[column] == 1;
    int64_t strip = straight ? columns : STRIP_ELEMENTS;
    for (int64_t first = 0; first < columns; first += strip) {
        for (int64_t i = 0; i < target->shape.dims[row]; i++) {
            int64_t to_index = i * target->strides[row] + first * target->strides[column];
            int64_t from_index = i * source->strides[row] + first * source->strides[column];
            copy_run(to + to_index * size, target->strides[column] * size, from + from_index * size,
                     source->strides[column] * size, min_i64(strip, columns - first), size, swap);
        }
    }
}

void array_copy(const Array *target, const Array *source) {
    if (shape_count(&target->layout.shape) == 0)
        return;
    Layout to = target->layout;
    Layout from = source->layout;
    int rank = layout_collapse((Layout *[]){&to, &from}, 2, to.shape.rank);
    for (; rank < 2; rank++) {
        layout_insert_axis(&to, 0, 1);
        layout_insert_axis(&from, 0, 1);
    }
    int64_t size = dtype_size(target->dtype);
    int64_t planes = shape_count(&to.shape) / (to.shape.dims[rank - 2] * to.shape.dims[rank - 1]);
    for (int64_t plane = 0; plane < planes; plane++) {
        int64_t to_index = to.offset;
        int64_t from_index = from.offset;
        int64_t rest = plane;
        for (int axis = rank - 3; axis >= 0; axis--) {
            to_index += rest % to.shape.dims[axis] * to.strides[axis];
            from_index += rest % to.shape.dims[axis] * from.strides[axis];
            rest /= to.shape.dims[axis];
        }
        copy_plane((char *)target->data + to_index * size, &to,
                   (const char *)source->data + from_index * size, &from, size,
                   target->swapped != source->swapped);
    }
}
