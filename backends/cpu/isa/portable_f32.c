#define REAL_BITS 32
#define KERNELS kernels_portable_f32
#include "backends/cpu/vector/portable.h"

#include "backends/cpu/kernels/table.h"
