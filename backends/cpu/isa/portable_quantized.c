#define REAL_BITS 32
#define KERNELS quantized_portable
#include "backends/cpu/vector/bytes_portable.h"

#include "backends/cpu/quantized/table.h"
