// Tensor files, whose format is told by their content.
#include <stdlib.h>
#include <unistd.h>

#include "files/files.h"
#include "tests/fuzz/target.h"

static const int64_t largest_copy = 1 << 20;

static void touch_every_element(const Array *array) {
    TensorType type = array_type(array);
    int64_t size = tensor_type_bytes(&type);
    void *copy = size > 0 && size <= largest_copy ? malloc((size_t)size) : NULL;
    Array target = array_dense(type.dtype, &type.shape, copy);
    if (copy)
        array_copy(&target, array);
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ShortText path;
    int descriptor = open_as_pipe((Bytes){data, size}, &path);
    if (descriptor < 0)
        return 0;
    Error error;
    TensorFile *file = tensor_file_open(path.chars, &error);
    for (int i = 0; file && i < tensor_file_count(file); i++) {
        Array array;
        if (tensor_file_read(file, i, &array, &error))
            touch_every_element(&array);
    }
    tensor_file_close(file);
    close(descriptor);
    return 0;
}
